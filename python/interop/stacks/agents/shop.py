"""What the support agents' tools do. `total` has the fault that each test fixes."""

import json
import os
import sqlite3
import urllib.request
from contextlib import closing


def insert_ticket(note):
    with closing(sqlite3.connect("shop.db")) as db, db:
        db.execute("create table if not exists tickets(note)")
        return f"ticket {db.execute('insert into tickets values (?)', (note,)).lastrowid}"


def post_mail(note):
    request = urllib.request.Request(os.environ["MAIL_URL"], json.dumps({"body": note}).encode())
    return json.load(urllib.request.urlopen(request))["id"]


def total(note):
    return str(sum(int(it) for it in note.split()[1:]))
