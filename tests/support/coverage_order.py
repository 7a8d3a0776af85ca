"""The coverage pool's order, written apart from the C++. It prints the sequences that coverage_test.cpp freezes."""

import itertools

MASK = 2**64 - 1
ADMISSION, FRAMES, DRAWS = 1, 2, 3


def splitmix(state):
    while True:
        state = (state + 0x9E3779B97F4A7C15) & MASK
        z = ((state ^ state >> 30) * 0xBF58476D1CE4E5B9) & MASK
        z = ((z ^ z >> 27) * 0x94D049BB133111EB) & MASK
        yield z ^ z >> 31


def generator(seed, epoch, use, first=0, second=0):
    for value in (epoch, use, first, second):
        seed = next(splitmix(seed)) ^ value
    return splitmix(next(splitmix(seed)))


def below(values, bound):
    return next(value for value in values if value >= 2**64 % bound) % bound


def shuffled(count, values):
    order = list(range(count))
    for last in range(count - 1, 0, -1):
        other = below(values, last + 1)
        order[last], order[other] = order[other], order[last]
    return order


def parts(items, count):
    sizes = [len(items[part::count]) for part in range(count)]
    return [items[sum(sizes[:part]) : sum(sizes[: part + 1])] for part in range(count)]


def spans_of(line, ranks, workers):
    return [span for rank in parts(line, ranks) for span in parts(rank, workers)]


def draws(span, pool_size, values):
    waiting = [list(stretch) for _, stretch in itertools.groupby(span, lambda place: place[0])]
    pool, waiting = waiting[:pool_size], waiting[pool_size:]
    while tickets := [slot for slot, places in enumerate(pool) for _ in places]:
        slot = tickets[below(values, len(tickets))]
        yield pool[slot].pop(0)
        if not pool[slot] and waiting:
            pool[slot] = waiting.pop(0)


def order(lengths, seed, epoch, pool_size, ranks=1, workers=1, earlier=()):
    """The (episode, frame) pairs of each span. `earlier` has each past (pool_size, ranks, workers, handed)."""
    line = [
        (episode, episode, frame)  # the first names the stretch
        for episode in shuffled(len(lengths), generator(seed, epoch, ADMISSION))
        for frame in shuffled(lengths[episode], generator(seed, epoch, FRAMES, episode))
    ]
    for stage, (size, *layout, handed) in enumerate(earlier):
        spans, line = spans_of(line, *layout), []
        for index, span in enumerate(spans):
            gone = list(draws(span, size, generator(seed, epoch, DRAWS, stage, index)))[: handed[index]]
            line += [((place[0], index), *place[1:]) for place in span if place not in gone]
    for index, span in enumerate(spans_of(line, ranks, workers)):
        yield [place[1:] for place in draws(span, pool_size, generator(seed, epoch, DRAWS, len(earlier), index))]


if __name__ == "__main__":
    for layout in [(1, 1), (2, 2)]:
        for pairs in order([4, 0, 6, 3, 5, 1, 7], 7, 2, 3, *layout):
            print(layout, " ".join(f"{episode}.{frame}" for episode, frame in pairs))
