"""Reading and writing events."""

import gzip
from dataclasses import replace

import numpy as np
import pytest

from trigforge.golden.errors import RefusedError
from trigforge.tracking import columns
from trigforge.tracking.hits import SAMPLE_EVENT, read_event, write_event

HITS = "hit_id,x,y,z,volume_id,layer_id,module_id\n7,3,4,12,8,2,5\n3,-6,0,-8,9,4,61\n11,0,-2.5,0,13,6,700\n"
#: Neighbours that float64 cannot tell apart. The second is a secondary.
PION, PROTON = 171 << 52 | 9 << 36, 171 << 52 | 9 << 36 | 1
PARTICLES = (
    f"particle_id,particle_type,vx,vy,vz,px,py,pz,q\n{PROTON},2212,1,2,3,0,2,0,1\n{PION},-211,0,0,5,0.3,0.4,1.2,-1\n"
)


def save(folder, **files):
    for part, text in files.items():
        (folder / f"event-{part}.csv").write_bytes(text.encode())
    return folder / "event-hits.csv"


@pytest.mark.parametrize(
    "text",
    [
        HITS,
        "\ufeff" + HITS.replace("\n", "\r\n") + "\r\n",
        HITS.upper().replace("_", " ").replace(",", ", "),
        HITS.replace(",", ";") + ";;;;;;\n",
        "# thinned\n" + HITS.replace(",", "\t").rstrip(),
        "".join(",".join(f'"{cell}"' for cell in [*line.split(",")[::-1], "a note"]) + "\n" for line in HITS.split()),
    ],
)
def test_forms_of_one_file(text, tmp_path):
    event = read_event(save(tmp_path, hits=text))
    assert event.hit_id.tolist() == [7, 3, 11] and event.truth is None
    assert [event.x.tolist(), event.y.tolist(), event.z.tolist()] == [[3, -6, 0], [4, 0, -2.5], [12, -8, 0]]
    assert np.stack([event.volume_id, event.layer_id, event.module_id]).tolist() == [
        [8, 9, 13],
        [2, 4, 6],
        [5, 61, 700],
    ]


def test_cylindrical_coordinates(tmp_path):
    event = read_event(save(tmp_path, hits="z,y,x\n12,4,3\n-8,0,-6\n0,0,0\n"))
    assert event.hit_id.tolist() == [0, 1, 2] and event.volume_id is None
    assert event.r.tolist() == [5, 6, 0]
    assert event.phi == pytest.approx([np.arctan(4 / 3), np.pi, 0])
    assert event.eta == pytest.approx([np.log(5), -np.log(3), 0])


def test_an_event_may_be_empty(tmp_path):
    event = read_event(save(tmp_path, hits="hit_id,x,y,z\n", truth="hit_id,particle_id\n", particles=PARTICLES))
    assert len(event) == len(event.truth.particle_row) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("hit_id,x,z\n1,2,3\n", "no column 'y'"),
        ("1,2,3\n4,5,6\n", "no column 'x'"),
        ("x,y,z,X\n1,2,3,4\n", "two columns named 'x'"),
        (HITS + "\n12,1,2,3,5,8,2,5\n", "line 6: 8 values"),
        (HITS + "12,1,2", "line 5: 3 values"),
        (HITS.replace("-6", "six"), "line 3: x is 'six'"),
        (HITS.replace("-8", "nan"), "line 3: z is nan"),
        (HITS.replace("11,", "1.1E+1,"), "line 4: hit_id .* whole number"),
        (HITS.replace("11,", "7,"), "hit_id 7 twice"),
    ],
)
def test_bad_text(text, message, tmp_path):
    with pytest.raises(RefusedError, match=message):
        read_event(save(tmp_path, hits=text))


def test_bad_files(tmp_path, monkeypatch):
    packed = gzip.compress(HITS.encode())
    for name, data, message in [("cut.csv.gz", packed[:-12], "Cannot read"), ("packed.csv", packed, "named .gz")]:
        (tmp_path / name).write_bytes(data)
        with pytest.raises(RefusedError, match=message):
            read_event(tmp_path / name)
    with pytest.raises(RefusedError, match="No such file"):
        read_event(tmp_path / "absent.csv")
    monkeypatch.setattr(columns, "MAX_BYTES", 2 * SAMPLE_EVENT.stat().st_size)
    with pytest.raises(RefusedError, match="the limit"):
        read_event(SAMPLE_EVENT)


@pytest.mark.parametrize("name", ["truth", "pixel-truth"])
def test_trackml_truth(name, tmp_path):
    makers = {name: f"hit_id,particle_id\n99,{PROTON}\n3,0\n7,{PION}\n"}
    assert read_event(save(tmp_path, hits=HITS, **makers)).truth is None
    truth = read_event(save(tmp_path, particles=PARTICLES)).truth
    assert truth.particle_id.tolist() == [PION, 0, 0]
    assert truth.covered.tolist() == [True, True, False]
    assert truth.particle_row.tolist() == [1, -1, -1]
    assert truth.particles.pt == pytest.approx([2, 0.5]) and truth.particles.eta == pytest.approx([0, np.log(5)])
    assert truth.particles.primary.tolist() == [False, True] and truth.particles.charge.tolist() == [1, -1]


@pytest.mark.parametrize("module_shift", [0, 8])
def test_older_acts_files(module_shift, tmp_path):
    first, second = (4000 << 52 | 1 << 24 | generation << 16 for generation in (0, 1))
    places = [200 << 56 | 6 << 36 | module << module_shift for module in (5, 700)]
    hits = f"particle_id,geometry_id,tx,ty,tz\n{second},{places[0]},1,2,3\n{first},{places[1]},4,5,6\n"
    listing = PARTICLES.replace(str(PROTON), str(first)).replace(str(PION), str(second))
    event = read_event(save(tmp_path, hits=hits, particles_initial=listing))
    assert event.y.tolist() == [2, 5] and event.truth.particle_row.tolist() == [1, 0]
    assert np.stack([event.volume_id, event.layer_id, event.module_id]).tolist() == [[200, 200], [6, 6], [5, 700]]
    assert event.truth.particles.primary.tolist() == [True, False]

    copy = read_event(write_event(event, tmp_path / "copy"))
    assert copy.truth.particle_row.tolist() == [1, 0] and copy.truth.particles.primary.tolist() == [True, False]


def test_what_acts_writes(tmp_path):
    acts = pytest.importorskip("acts", reason="pyacts is not installed")
    from acts import examples
    from acts.examples import simulation

    detector, random = examples.GenericDetector(), examples.RandomNumbers(seed=3)
    sequencer = examples.Sequencer(events=1, numThreads=1, outputDir=str(tmp_path), trackFpes=False)
    muons = simulation.ParticleConfig(5, acts.PdgParticle.eMuon, True)
    central = simulation.EtaConfig(-1, 1)
    simulation.addParticleGun(sequencer, particleConfig=muons, etaConfig=central, multiplicity=2, rnd=random)
    geometry = detector.trackingGeometry()
    simulation.addFatras(sequencer, geometry, acts.NullBField(), random, False, outputDirCsv=tmp_path)
    sequencer.run()

    event = read_event(tmp_path / "event000000000-hits.csv")
    particles, rows = event.truth.particles, event.truth.particle_row
    assert set(rows) == set(range(10)) and particles.primary.all() and set(particles.particle_type) == {-13, 13}
    # With no field and no scattering, a hit lies in its particle's direction.
    assert event.eta == pytest.approx(particles.eta[rows], abs=1e-4)
    assert event.phi == pytest.approx(particles.phi[rows], abs=1e-4)
    known = {(each.volume, each.layer, each.sensitive) for each in geometry.geoIdSurfaceMap()}
    assert set(zip(event.volume_id.tolist(), event.layer_id.tolist(), event.module_id.tolist(), strict=True)) <= known


def test_writing_loses_nothing_and_replaces_nothing(tmp_path):
    event = read_event(SAMPLE_EVENT)
    write_event(event, tmp_path / "event000000000")
    for shipped in SAMPLE_EVENT.parent.glob("event000000000-*"):
        assert gzip.decompress((tmp_path / shipped.name).read_bytes()) == gzip.decompress(shipped.read_bytes())
    # Without its own truth, the new event would be read with the old one's.
    (tmp_path / SAMPLE_EVENT.name).unlink()
    with pytest.raises(RefusedError, match=r"truth\.csv\.gz exists"):
        write_event(replace(event, truth=None), tmp_path / "event000000000")


def test_real_events(outside_data):
    full = read_event(outside_data / "trackml/event000021000-hits.csv.gz")
    assert (len(full), len(full.truth.particles)) == (125_576, 12_670)
    assert set(full.volume_id[full.truth.covered]) == {7, 8, 9}
    thinned = read_event(outside_data / "trackml/event000000001-hits.csv.gz")
    assert len(thinned) == thinned.truth.covered.sum() == 5527


@pytest.mark.parametrize(
    ("text", "words"), [("x," * 2000, "1,024 columns"), ("x,y,z" + "\n" * 5_000_000, "lines")], ids="xy"
)
def test_a_file_with_too_many_columns_or_lines_is_refused(tmp_path, text, words):
    (tmp_path / "big-hits.csv").write_text(text)
    with pytest.raises(RefusedError, match=words):
        read_event(tmp_path / "big-hits.csv")
