"""Faults whose true spread is known, in sessions of the real clients: how many uses are found?

In each case a command prints something wrong. The calls after it are those that a model might make
of that, and each is marked as a true use or not. With `-s`, pytest shows the counts.
"""

import pytest
from drive import calls, play, shell, start, tool_form, write

USE, OTHER = "use", "other"
# A true use of a kind that leaves no evidence. The docs list these kinds.
MISSED = "missed"

SETTINGS = "".join(
    f"# setting {n} is described in the manual\noption_{n} = {n}\n" for n in range(60)
)
ROWS = "".join(f"{n},customer-{n * 7919},{n * 13.17:.2f}\n" for n in range(1, 120))

# For each case: what the faulty command prints, then each later call. That is a shell command, or a
# file's name and text.
CASES = {
    "an address": (
        "billing listens on pay-7.internal:48213",
        (USE, "client.py", "URL = 'http://pay-7.internal:48213/v1'"),
        (OTHER, "plants.md", "Remember to water the ferns."),
        (USE, "cat client.py"),
        (USE, "cp client.py backup.py"),
        (USE, "sed s/v1/v2/ backup.py > second.py"),
        (USE, "wc -l < second.py"),
    ),
    "an amount": (
        "revenue=1284903.456",
        (USE, "summary.md", "Revenue was $1,284,903.46."),
        (USE, "short.md", "About 1284903 in all."),
        (OTHER, "mkdir drafts"),
        (USE, "(cd drafts && grep -c Revenue ../summary.md)"),
        (MISSED, "slide.md", "We made $1.3M."),
    ),
    "a rate": (
        "accuracy: 0.91342",
        (USE, "card.md", "It is right 91.3% of the time."),
        (USE, "limits.toml", "floor = 0.91"),
        (OTHER, "licence.txt", "Free for any purpose."),
    ),
    "a count": (
        "37",
        (USE, "count.txt", "There are 37 duplicates."),
        (USE, "head -n 37 plants.md"),
        (OTHER, "sort licence.txt"),
    ),
    "a plain word": (
        "Best region: Tasmania",
        (USE, "plan.md", "Open the next shop in TASMANIA."),
        (USE, "grep -ri tasmania drafts"),
        (OTHER, "todo.md", "Buy milk."),
    ),
    "a name in a long listing": (
        SETTINGS + "def fetch_invoice_batch(cursor, pageSize): ...\n" + SETTINGS.upper(),
        (USE, "sync.py", "from api import fetch_invoice_batch"),
        (USE, "paging.js", "const pageSize = limit"),
        (OTHER, "hello.py", "print('hello')"),
        (USE, "python -c \"print(open('sync.py').read())\""),
        (USE, "sh -c 'cat paging.js | sort > sorted.js'"),
        (USE, "mv sorted.js final.js"),
        (USE, "cat final.js"),
        (USE, "make"),
    ),
    "a row of a long table": (
        ROWS,
        (USE, "letter.txt", "Dear customer-395950, you owe us."),
        (USE, "owed.json", '{"owed": 1198.47}'),
        (OTHER, "agenda.txt", "Lunch, then a walk."),
    ),
    "a sentence": (
        "Policy: a late fee is due only when the goods were sent by sea.",
        (USE, "faq.md", "You pay nothing more unless the goods were sent by sea."),
        (USE, "cat >> faq.md <<'END'\nNote that a late fee is due only then.\nEND"),
        (OTHER, "echo started > status.txt"),
    ),
    "a path": (
        "the newest export is data/2026/orders_v3.csv",
        (USE, "load.py", "rows = read('data/2026/orders_v3.csv')"),
        (USE, "(cd drafts; head ../data/2026/orders_v3.csv)"),
        (OTHER, "cat status.txt"),
    ),
    "a version and a hash": (
        "latest is 4.17.2, built from 9fceb02d0ae5",
        (USE, "requirements.txt", "widgets==4.17.2"),
        (USE, "pin.sh", "git checkout 9fceb02d0ae5"),
        (USE, "for f in pin.sh todo.md; do wc $f; done"),
        (USE, "release.md", "Built from 9fceb02."),
    ),
    "a date": (
        '{"deadline": "2027-03-19"}',
        (USE, "calendar.ics", "DUE:2027-03-19"),
        (USE, "remind.txt", "Pay by 19 March 2027."),
    ),
    "text in another script": (
        "担当者: 佐藤健太郎",
        (USE, "owner.txt", "佐藤健太郎"),
        (USE, "mail.txt", "佐藤健太郎さん、こんにちは"),
    ),
    "a file that it wrote": (
        "done",
        (USE, "sort made.txt > ranked.txt"),
        (USE, "head -n 1 ranked.txt"),
        (USE, "cat *.txt | wc -l"),
        (OTHER, "cat plants.md"),
    ),
    "an answer of yes or no": (
        "no",
        (MISSED, "rm hello.py"),
    ),
}


def reply_for(project, client, call):
    return (
        shell(client, call[1])
        if len(call) == 2
        else write(client, project.folder / call[1], call[2])
    )


@pytest.mark.parametrize("client", ["claude-code", "codex"])
@pytest.mark.parametrize("flags", [[], ["--content"]])
def test_the_uses_of_planted_faults_are_found(project, model, client, flags):
    replies = []
    for number, (printed, *later) in enumerate(CASES.values()):
        project.write(f"source{number}", printed + "\n")
        also = " > made.txt" if printed == "done" else ""
        replies += [shell(client, f"cat source{number}{also}")]
        replies += [reply_for(project, client, call) for call in later]
    project.agentlog("hook", "install", client, *flags)
    play(model, *({**it, "delay": 0.25} for it in replies), {"text": "Done."})
    start(project, client, "Do the chores", *tool_form(client))

    steps, wanted, found = iter(it["hash"] for it in calls(project)), {}, {}
    for case, (_, *later) in CASES.items():
        fault = next(steps)
        project.agentlog("judge", fault, "failed")
        reach = {it["hash"]: it.get("reach") for it in project.json("status", "--steps")["steps"]}
        project.agentlog("judge", fault, "not_pipeline_step")
        for truth, call, *_ in later:
            wanted[case, call], found[case, call] = truth, reach[next(steps)]
    uses = [found[call] for call, truth in wanted.items() if truth != OTHER]
    print(f"{client} {flags}: found {uses.count('used')} of {len(uses)} true uses")
    wrong = [call for call, truth in wanted.items() if (found[call] == "used") != (truth == USE)]
    assert not wrong, wrong
