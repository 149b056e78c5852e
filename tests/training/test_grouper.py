import numpy as np

from cosfiredb.galaxies.components import Components
from cosfiredb.galaxies.grouping import group_components
from cosfiredb_indexer.datasets.zoo import ZooField
from cosfiredb_indexer.simulation import beam_noise
from cosfiredb_indexer.simulation.canvas import Canvas
from cosfiredb_indexer.training.default.source_images import simulated_images
from cosfiredb_indexer.training.grouping.recipe import train_grouper


def test_a_trained_grouper_joins_lobes_and_leaves_a_neighbour():
    rng = np.random.default_rng(0)
    double = Components([10, 10.008], [0, 0], [20, 15], [9, 8], [4, 4], [90, 80])
    pictures = [images for _, images in simulated_images(("FRII", "Bent"), 20, rng)]
    grouper = train_grouper(
        [ZooField(double, 0.15, np.array([7, 7]))], pictures, seed=0, effort=0.02
    )

    rows = np.array(
        [(90, 99, 200, 5, 2, 90), (108, 99, 150, 5, 2, 90), (120, 160, 90, 0, 0, 0)], float
    )
    canvas = Canvas(200, beam_px=3, beam_arcsec=6)
    for row in rows:
        canvas.add_gaussian(row, 0)
    image = canvas.observe(canvas.pixels + beam_noise((200, 200), 3, rng))
    listed = Components(*image.projection.to_sky(rows[:, 0], rows[:, 1]))
    first, second, neighbour = group_components(listed, image, grouper)
    assert first == second != neighbour
