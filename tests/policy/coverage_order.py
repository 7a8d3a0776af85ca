"""The coverage pool's order, written apart from the C++. It prints the sequences that coverage_test.cpp freezes."""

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


def order(lengths, seed, epoch, pool_size, ranks=1, workers=1):
    """The (episode, frame) pairs of each span."""
    line = [
        (episode, frame)
        for episode in shuffled(len(lengths), generator(seed, epoch, ADMISSION))
        for frame in shuffled(lengths[episode], generator(seed, epoch, FRAMES, episode))
    ]
    for index, span in enumerate(span for rank in parts(line, ranks) for span in parts(rank, workers)):
        waiting = [[pair for pair in span if pair[0] == episode] for episode in dict(span)]
        pool, waiting = waiting[:pool_size], waiting[pool_size:]
        values, drawn = generator(seed, epoch, DRAWS, 0, index), []
        while tickets := [slot for slot, pairs in enumerate(pool) for _ in pairs]:
            slot = tickets[below(values, len(tickets))]
            drawn.append(pool[slot].pop(0))
            if not pool[slot] and waiting:
                pool[slot] = waiting.pop(0)
        yield drawn


if __name__ == "__main__":
    for layout in [(1, 1), (2, 2)]:
        for pairs in order([4, 0, 6, 3, 5, 1, 7], 7, 2, 3, *layout):
            print(layout, " ".join(f"{episode}.{frame}" for episode, frame in pairs))
