"""From atlases to a model folder."""

import shutil
from pathlib import Path

from dermpi.atlas.cases import Modality
from dermpi.durable import write_durably
from dermpi.errors import DermpiError
from dermpi.progress import Progress, unwatched
from dermpi.retrieval.learned.models import TRAINING_FILE, Model
from dermpi.retrieval.learned.network import MAPS_FILE, NETWORK_FILE
from dermpi.training.examples import learnable_classes
from dermpi.training.export import to_onnx
from dermpi.training.finishing import finish
from dermpi.training.material import Sources, entries_of, everyday_pictures, examples_of, run_name
from dermpi.training.rearranging import rearranged
from dermpi.training.recipe import Recipe
from dermpi.training.schooling import train_student


def train(sources: Sources, recipe: Recipe, out: Path, progress: Progress = unwatched) -> Model:
    """Run it again after an interruption, and it goes on from its last checkpoint."""
    if (out / TRAINING_FILE).exists():
        raise DermpiError(f"{out} already holds a model. Choose another folder.")
    entries = entries_of(sources, recipe, Modality.DERMOSCOPY)
    classes = learnable_classes([entry.case for entry in entries])
    examples, everyday = examples_of(entries, sources, progress), everyday_pictures(sources)
    checkpoints = out / f"checkpoints-{run_name(examples, everyday, recipe)}"
    checkpoints.mkdir(parents=True, exist_ok=True)
    student = train_student(examples, everyday, classes, recipe, checkpoints, progress)
    for name, graph in zip((NETWORK_FILE, MAPS_FILE), rearranged(to_onnx(student)), strict=True):
        write_durably(out / name, graph)
    finish(out, classes, entries, entries_of(sources, recipe, Modality.PHOTOGRAPH), progress)
    shutil.rmtree(checkpoints)
    return Model(out)
