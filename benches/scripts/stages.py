"""Five stages of equal work. The benchmark edits the last."""


def work(rows: list[int], salt: int) -> list[int]:
    return [sum(row * step % 7 for step in range(20_000)) + salt for row in rows]


def first(rows: list[int]) -> list[int]:
    return work(rows, 1)


def second(rows: list[int]) -> list[int]:
    return work(rows, 2)


def third(rows: list[int]) -> list[int]:
    return work(rows, 3)


def fourth(rows: list[int]) -> list[int]:
    return work(rows, 4)


def last(rows: list[int]) -> list[int]:
    return work(rows, 5)


print(sum(last(fourth(third(second(first(list(range(50_000, 51_000)))))))))
