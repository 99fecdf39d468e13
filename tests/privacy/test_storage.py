import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fedmaas.errors import InputError, Unavailable
from fedmaas.storage import Database

FIRST = "CREATE TABLE notes (text); CREATE TABLE counter (n); INSERT INTO counter VALUES (0);"
SECOND = "ALTER TABLE notes ADD COLUMN author"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "notes.sqlite"


@pytest.fixture
def notes(path):
    with closing(Database(path, "notebook", FIRST)) as database:
        yield database


def test_it_is_durable_and_only_its_owner_can_read_it(notes, path):
    notes.query("INSERT INTO notes VALUES (?)", "a")
    assert notes.query("PRAGMA journal_mode") + notes.query("PRAGMA synchronous") == [
        ("wal",),
        (2,),
    ]
    assert [file.stat().st_mode & 0o777 for file in path.parent.iterdir()] == [0o600] * 3


def test_a_failed_transaction_undoes_its_inner_blocks_too(notes):
    def fail():
        with notes.transaction():
            with notes.transaction() as sql:
                sql.execute("INSERT INTO notes VALUES ('a')")
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert notes.query("SELECT * FROM notes") == []


def test_threads_and_connections_lose_no_update(notes, path):
    def count(database):
        with database.transaction() as sql:
            [(n,)] = sql.execute("SELECT n FROM counter")
            sql.execute("UPDATE counter SET n = ?", [n + 1])

    with closing(Database(path, "notebook", FIRST)) as other, ThreadPoolExecutor(4) as threads:
        list(threads.map(count, [notes, other] * 30))
    assert notes.query("SELECT n FROM counter") == [(60,)]


def test_an_older_file_is_upgraded_and_a_newer_one_refused(notes, path):
    notes.query("INSERT INTO notes VALUES ('a')")
    with closing(Database(path, "notebook", FIRST, SECOND)) as newer:
        assert newer.query("SELECT * FROM notes") == [("a", None)]
    with pytest.raises(InputError, match=r"has format 2.*upgrade fedmaas"):
        Database(path, "notebook", FIRST)


def test_another_kind_of_file_is_refused_and_left_alone(tmp_path):
    ledger, foreign, text = (tmp_path / name for name in ("ledger", "foreign", "text"))
    Database(ledger, "ledger", FIRST).close()
    with closing(sqlite3.connect(foreign)) as sql:
        sql.execute("CREATE TABLE theirs (x)")
    text.write_text("from,to\n" * 50)
    for file in (ledger, foreign, text):
        before = file.read_bytes()
        with pytest.raises(InputError, match="path"):
            Database(file, "notebook", FIRST)
        assert file.read_bytes() == before
    with pytest.raises(InputError, match="cannot open"):
        Database(tmp_path, "notebook", FIRST)


def test_a_deleted_row_is_in_no_file_after_a_scrub(notes, path):
    notes.query("INSERT INTO notes VALUES ('a secret')")
    notes.query("DELETE FROM notes")
    notes.scrub()
    assert not any(b"a secret" in file.read_bytes() for file in path.parent.iterdir())


def test_a_full_disk_is_a_passing_failure(notes):
    notes.query("PRAGMA max_page_count = 4")
    with pytest.raises(Unavailable, match="full"), notes.transaction() as sql:
        sql.execute("INSERT INTO notes VALUES (zeroblob(100000))")
    assert notes.query("SELECT n FROM counter") == [(0,)]
