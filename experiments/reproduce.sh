#!/usr/bin/env bash
# Measures the bundled model and the baselines into experiments/results/, and rewrites the docs' tables.
# Run it from the repository's root: uv run experiments/reproduce.sh [FOLDER]. The same folder resumes.
# Retention is measured if GENERAL_DATA names a folder with the `coco` and `text` of docs/results.md.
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

measure push-learned push
measure push-unseen-pairs push-unseen-pairs
measure table-small language-table --skip-blame
measure table-disturbed-small language-table --disturb --skip-blame
measure table-reworded-small language-table-reworded --skip-blame
measure table-questions-small language-table-questions
measure table-questions-blind language-table-questions --planner blind
measure table-experts language-table --planner oracle --policy scripted --skip-blame
measure table-disturbed-open-loop language-table --planner oracle --policy scripted --disturb --open-loop --skip-blame
for planner in blind oracle noop; do
    measure "push-$planner" push --planner "$planner" --skip-blame
done
for planner in oracle noop none; do
    measure "table-$planner" language-table --planner "$planner" --skip-blame
done
measure table-blind language-table --planner blind --episodes 16 --skip-blame
if python -c "import language_table" 2>/dev/null; then
    measure push-upstream push-upstream --skip-blame
fi

measure kitchen-small kitchen --skip-blame
measure kitchen-disturbed-small kitchen --disturb --skip-blame
measure kitchen-disturbed-no-retry kitchen --disturb --retries 0 --skip-blame
measure kitchen-disturbed-saycan kitchen --planner saycan --disturb --skip-blame
for planner in blind oracle; do
    measure "kitchen-$planner" kitchen --planner "$planner" --skip-blame
done
palme train kitchen-siglip --out "$folder/siglip"
measure kitchen-siglip kitchen --model "$folder/siglip" --rows failure

base=HuggingFaceTB/SmolVLM-256M-Instruct
measure tamp-smolvlm tamp --model smolvlm --rows p1 p2 --episodes 200
measure free-smolvlm tamp-free --model smolvlm
measure tamp-smolvlm-base tamp --model $base --rows p1 p2 --episodes 48
measure tamp-smolvlm-shots tamp --model $base --rows p1 p2 --episodes 48 --shots 4
if [[ -n ${GENERAL_DATA:-} ]]; then
    kept=$(realpath "$folder")/retention
    (cd "$GENERAL_DATA" && palme retention --model smolvlm --base $base --captions coco --text text --out "$kept")
    cp "$kept/retention.json" experiments/results/
fi
for decoder in smollm2 random; do
    palme train "tamp-state-$decoder" --out "$folder/state-$decoder"
    measure "tamp-state-$decoder" tamp --model "$folder/state-$decoder" --rows p1 p2 --episodes 200
done

export PYTHONPATH=tests  # the random floor and the planted faults
measure table-random language-table --planner plug_ins:RandomCommands --policy scripted --skip-blame
executed=(--rows p1-executed p2-executed --episodes 24)
measure blame-stop tamp --planner plug_ins:StopsEarly "${executed[@]}"
measure blame-planner tamp --planner plug_ins:IgnoresObstacles "${executed[@]}"
measure blame-policy tamp --planner oracle --policy plug_ins:Misses "${executed[@]}"

palme views --json --picture docs/views.png > experiments/results/views.json
python examples/wrist_force.py "$folder/force" > experiments/results/force.json
palme compare --out "$folder/encoders"
cp "$folder/encoders/comparison.json" experiments/results/
palme transfer --out "$folder/transfer" --arms {frozen,tuned}-{alone,mixture} from-nothing
palme transfer --out "$folder/transfer" --arms smolvlm-{frozen,lora} --episodes 200
palme transfer --out "$folder/transfer" --arms sort-{10,40}-{alone,mixture} line-1-mixture
palme transfer --out "$folder/transfer" --arms {sort,line}-0-mixture --episodes 40
cp "$folder/transfer/transfer.json" experiments/results/
cp "$folder/transfer/transfer.png" docs/
python -m palme_experiments.reporting.docs
