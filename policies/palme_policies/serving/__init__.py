"""The agent over the openpi protocol: its server and its client."""
