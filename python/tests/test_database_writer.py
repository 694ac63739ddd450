"""A client's database is imported while another process writes to it."""

import contextlib
import json
import sqlite3
import threading
import time

import pytest

TABLES = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE session (id PRIMARY KEY);
    CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated, data);
    CREATE TABLE part (id PRIMARY KEY, message_id, session_id, time_created, time_updated, data);
    INSERT INTO session VALUES ('ses_a');
"""


def add_answer(database, number):
    info = {"role": "assistant", "time": {"created": number, "completed": number}}
    part = {"type": "step-finish", "tokens": {"input": 1, "output": 2}}
    row = {"id": f"m{number}", "time": number, "info": json.dumps(info), "part": json.dumps(part)}
    with database:
        database.execute("INSERT INTO message VALUES (:id, 'ses_a', :time, :time, :info)", row)
        database.execute("INSERT INTO part VALUES (:id, :id, 'ses_a', :time, :time, :part)", row)


@pytest.mark.parametrize("answers_per_connection", [1, 200])
def test_each_import_sees_a_whole_state_and_the_writer_goes_on(project, answers_per_connection):
    path = project.folder / "opencode.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(TABLES)
        add_answer(database, 1)
    written, stop = [1], threading.Event()

    def write():
        while not stop.is_set():
            with contextlib.closing(sqlite3.connect(path)) as database:
                database.executescript("PRAGMA wal_autocheckpoint = 8; PRAGMA synchronous = OFF")
                for _ in range(answers_per_connection):
                    add_answer(database, len(written) + 1)
                    written.append(1)
                    time.sleep(0.002)
            time.sleep(0.002)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(10):
            at_least = len(written)
            assert project.json("import", path)["problems"] == []
            assert project.json("metrics")["llm_calls"] >= at_least
        assert writer.is_alive()
    finally:
        stop.set()
        writer.join()
    project.agentlog("import", path)
    assert project.json("metrics")["tokens"]["output"] == 2 * len(written)
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
