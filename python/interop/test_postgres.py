"""SQLAlchemy on a database server, whose driver is native code."""

import os
import shutil
import subprocess
import tempfile

import pytest


@pytest.fixture
def database():
    """The server listens only on a socket in its own folder, and refuses to run as root."""
    folder, user = tempfile.mkdtemp(dir="/tmp"), "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)

    def control(*words):
        subprocess.run(
            ["pg_ctl", "-s", "-D", f"{folder}/data", *words], user=user, cwd=folder, check=True
        )

    control("init", "-o", "--username=tester --auth=trust")
    control("start", "-l", f"{folder}/log", "-o", f"-c listen_addresses='' -k {folder}")
    yield f"postgresql+psycopg://tester@/postgres?host={folder}"
    control("stop", "-m", "immediate")
    shutil.rmtree(folder)


def test_tables_give_edges_and_no_query_is_reused_or_replayed(project, database):
    project.write("main.py", f"""
        import sqlalchemy as sa
        def sql(text):
            with sa.create_engine({database!r}).begin() as db:
                result = db.execute(sa.text(text))
                return result.scalar() if result.returns_rows else None
        def fill(): sql("create table if not exists orders (n int); insert into orders values (1)")
        def count(): return sql("select count(*) from public.orders")
        fill()
        print(count())""")  # fmt: skip
    assert project.run().stdout == "1\n"
    assert project.edges() == {("fill", "count", "postgresql:///postgres/orders")}
    project.trust_all()
    project.agentlog("replay", "--execute", code=1)
    assert project.run().stdout == "2\n"
