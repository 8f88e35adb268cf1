#!/usr/bin/env bash
# Measures the bundled model and the baselines into experiments/results/, and rewrites the docs' tables.
# Run it from the repository's root: uv run experiments/reproduce.sh [FOLDER]. The same folder resumes.
set -euo pipefail
folder=${1:-runs/reproduce}

measure() {
    palme eval "${@:2}" --out "$folder/$1"
    cp "$folder/$1/results.json" "experiments/results/$1.json"
}

measure tamp-small tamp
measure language-small tamp-language
measure disturbed-small tamp --disturb
measure disturbed-open-loop tamp --disturb --open-loop --skip-blame
measure tamp-6-small tamp-6 --rows q2 q3 q4 p1 p2
measure tamp-8-small tamp-8 --rows q2 q3 q4 p1 p2
for planner in blind oracle noop; do
    measure "tamp-$planner" tamp --planner "$planner" --skip-blame
    measure "language-$planner" tamp-language --planner "$planner"
    measure "disturbed-$planner" tamp --planner "$planner" --disturb --skip-blame
done

export PYTHONPATH=tests  # the planted faults
executed=(--rows p1-executed p2-executed --episodes 24)
measure blame-stop tamp --planner plug_ins:StopsEarly "${executed[@]}"
measure blame-planner tamp --planner plug_ins:IgnoresObstacles "${executed[@]}"
measure blame-policy tamp --planner oracle --policy plug_ins:Misses "${executed[@]}"
python -m palme_experiments.reporting.docs
