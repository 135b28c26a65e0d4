import pytest
import sqlalchemy as sa

from support.signals import synthesise_ecg
from support.simulated_board import SimulatedBoard
from tinyholter.inputs.counts import to_counts
from tinyholter.library import Library, schema


@pytest.fixture(scope="session")
def patient_samples():
    """Four minutes, with a run of VT every half minute, and small enough for an AD8232."""
    return to_counts(0.55 * synthesise_ecg("N" * 15 + "V" + "N" * 15 + "VVVV", 240))


@pytest.fixture
def make_board(tmp_path, micropython32, patient_samples):
    boards = []

    def create_board(samples=patient_samples, micropython=micropython32, **options):
        boards.append(
            SimulatedBoard(tmp_path / f"board{len(boards)}", micropython, samples, **options)
        )
        return boards[-1]

    yield create_board
    for board in boards:
        board.close()


@pytest.fixture(scope="session")
def read_journal():
    def read(library):
        """Return the first recording's records, without the header, whose id is random."""
        records = schema.records.c
        query = sa.select(records.data).where(records.recording == 1, records.number > 0)
        with library.database.begin_transaction() as db:
            return db.scalars(query.order_by(records.number)).all()

    return read


@pytest.fixture
def full_board(make_board, read_journal, tmp_path):
    """A board with a recording, a function that restores its flash, and its expected journal."""
    board = make_board()
    board.run(power_cut_ms=200_000)
    image = (board.directory / "flash.img").read_bytes()
    with Library(tmp_path / "clean.sqlite") as library:
        board.collect(library)
        expected = read_journal(library)
    assert len(expected) > 40
    return board, lambda: (board.directory / "flash.img").write_bytes(image), expected
