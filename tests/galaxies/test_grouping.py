import io

import numpy as np
import pytest
from astropy.io import fits
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist

from cosfiredb import load_model
from cosfiredb.galaxies.components import Components, measure_galaxies
from cosfiredb.galaxies.grouping import LARGEST_BEAMS, MARGIN_BEAMS, _join, group_components
from cosfiredb.images.reading import open_image
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.simulation import simulate_field

TRIPLE = [(120, 150, 500, 9, 4, 90), (150, 150, 40), (182, 151, 400, 9, 4, 90)]
NEIGHBOURS = [(160, 205, 200), (60, 60, 15), (250, 90, 30)]


@pytest.fixture(scope="module")
def model():
    return load_model()


def partition(labels, names=None):
    names = np.arange(len(labels)) if names is None else names
    return {frozenset(names[labels == label].tolist()) for label in labels}


def piece_of(image, columns, *, mirrored=False):
    """Return some columns of a map as a map of their own, perhaps stored with x and y swapped."""
    wcs, pixels = image.wcs[:, columns], image.read(slice(None), columns)
    header = wcs.to_header()
    if mirrored:
        header.update(CRPIX1=header["CRPIX2"], CRPIX2=header["CRPIX1"])
        header.update(PC1_1=0, PC1_2=1, PC2_1=1, PC2_2=0)
    header.update(BMAJ=6 / 3600, BMIN=6 / 3600)
    content = io.BytesIO()
    fits.writeto(content, pixels.T if mirrored else pixels, header)
    return open_image(content.getvalue())


@pytest.mark.parametrize("columns", [2, 3, 4, 6])
def test_lobes_join_and_neighbours_do_not_whatever_is_listed(draw, model, columns):
    image, rows = draw(TRIPLE + NEIGHBOURS)
    rows = Components(*list(vars(rows).values())[:columns])
    labels = group_components(rows, image, model.encoder.grouper)
    assert partition(labels) == partition(np.array([0, 0, 0, 1, 2, 3]))


def test_a_galaxy_is_grouped_across_the_edge_between_two_maps(draw, model):
    image, rows = draw([*TRIPLE, *NEIGHBOURS, (400, 150, 50), (403, 150, 50)])
    maps = [piece_of(image, slice(0, 165)), piece_of(image, slice(160, 300), mirrored=True)]
    labels = group_components(rows, maps, model.encoder.grouper)
    assert partition(labels) == partition(np.array([0, 0, 0, 1, 2, 3, 4, 5]))


def test_no_rows_and_rows_without_positions(draw, model):
    image, _ = draw([])
    labels = group_components(Components([], []), image, model.encoder.grouper)
    assert not len(measure_galaxies(Components([], []), labels).ra)
    rows = Components([np.nan, np.nan, 180], [30, np.nan, 30])
    assert len(set(group_components(rows, image, model.encoder.grouper))) == 3


def test_groups_are_bounded_and_depend_on_neither_order_nor_far_rows(draw, crowd, model):
    image, rows = draw(crowd, 900)
    labels = group_components(rows, image, model.encoder.grouper)
    order = np.random.default_rng(0).permutation(len(rows))
    assert (group_components(rows[order], image, model.encoder.grouper) == labels[order]).all()
    places = np.array([row[:2] for row in crowd]) / 3
    widest = max(pdist(places[labels == label]).max(initial=0) for label in labels)
    assert LARGEST_BEAMS / 4 < widest <= LARGEST_BEAMS
    given = np.flatnonzero(places[:, 0] < 50 + MARGIN_BEAMS)
    local = partition(group_components(rows[given], image, model.encoder.grouper), given)
    assert {group for group in partition(labels) if places[list(group), 0].min() < 50} <= local


@pytest.mark.parametrize("seed", range(5))
def test_each_row_gets_its_largest_cluster_that_fits(seed):
    rng = np.random.default_rng(seed)
    places, pairs = rng.uniform(0, 1, (30, 3)), rng.integers(30, size=(35, 2), dtype=np.int32)
    expected = {}
    for count in range(len(pairs) + 1):
        links = coo_array((np.ones(count), pairs[:count].T), shape=(30, 30))
        for group in partition(connected_components(links)[1]):
            if pdist(places[list(group)]).max(initial=0) <= 0.8:
                expected |= dict.fromkeys(group, group)
    assert partition(_join(pairs, places, np.full(30, 0.8))) == set(expected.values())


def test_a_galaxy_adds_up_across_ra_zero():
    rows = Components([359.99, 10, 0.01], [0, 5, 0], [2, np.nan, 2], [10, np.nan, 6])
    galaxies = measure_galaxies(rows, [0, 1, 0])
    assert separation_deg(galaxies.ra, galaxies.dec, [0, 10], [0, 5]).max() < 1e-9
    np.testing.assert_allclose(galaxies.flux, [4, np.nan])
    np.testing.assert_allclose(galaxies.size_arcsec, [80, np.nan])
    assert galaxies.n_components.tolist() == [2, 1]


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_cutout_describes_what_its_members_do(draw, model, mirrored):
    image, rows = draw(TRIPLE + NEIGHBOURS)
    image = piece_of(image, slice(0, 300), mirrored=mirrored)
    members = np.column_stack([*image.to_pixels(rows.ra, rows.dec), rows.major_arcsec])
    core, lobe = members[1, :2], members[0, :2]
    cutouts = [
        image.cut(*core, 150, members=members[:3]),
        image.cut(*core, 150),
        image.cut(*lobe, 150, size_arcsec=rows.major_arcsec[0]),
        image.cut(*lobe, 150, members=members[:1]),
        image.cut(*core, 150, members=members[:4]),
    ]
    encoded = model.encode(cutouts)
    whole, bare, by_lobe, lobe_alone, joined = encoded.columns["extent_beams"]
    assert np.linalg.norm(encoded.descriptors[0] - encoded.descriptors[1]) < 0.05
    assert [bare, by_lobe] == pytest.approx([whole, whole], rel=0.05)
    assert lobe_alone < whole / 3
    assert joined > 1.1 * whole


def test_whole_galaxies_are_seldom_joined_to_their_neighbours(tmp_path):
    field = simulate_field(1200, seed=7)
    names = "RA", "DEC", "Total_flux", "Maj", "Min", "PA"
    rows = Components(*(np.array(field.catalogue[name], float) for name in names))
    with open_image(field.write(tmp_path)[0]) as image:
        labels = group_components(rows, image, load_model().encoder.grouper)
    assert (np.bincount(labels)[labels] > 1)[field.catalogue["label"] != "Compact"].mean() < 0.07
