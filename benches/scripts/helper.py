"""A tiny function, called a million times."""


def add(total: int, step: int) -> int:
    return total + step


def main() -> None:
    total = 0
    for step in range(1_000_000):
        total = add(total, step)
    print(total)


main()
