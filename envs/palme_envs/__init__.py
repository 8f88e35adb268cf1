"""Gymnasium environments on pybullet, with their skills, tasks and experts."""

import gymnasium

gymnasium.register("palme/Tamp-v0", entry_point="palme_envs.tamp.env:TampEnv")
gymnasium.register("palme/Kitchen-v0", entry_point="palme_envs.kitchen.env:KitchenEnv")
gymnasium.register("palme/LanguageTable-v0", entry_point="palme_envs.language_table.env:LanguageTableEnv")
