/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The floor: a link with no protocol. A small message is one cache line, which
 * its receiver spins on. For a larger one the line holds an address, and the
 * receiver makes one memcpy() from the sender's buffer, which it has mapped.
 *
 * The cases go in lock-step, so a ring never fills, and a buffer is never
 * written again before it has been read.
 */
#include <stdatomic.h>
#include <sys/mman.h>

#include "node/speed.h"

/* A line's latency depends on its address, so many take turns. */
#define LINES (4 * MAX_WINDOW)

struct line {
	_Alignas(64) _Atomic uint64_t number;
	union {
		uint64_t word;
		const void *address;
	};
};

static struct side {
	_Alignas(4096) char buffers[BUFFER_BYTES];
	struct line ring[LINES];
} * sides, *ours, *theirs;

static uint64_t sent, received;
static void *posted[MAX_WINDOW];
static size_t posted_size;

static void send_message(const void *buffer, size_t size)
{
	struct line *line = &ours->ring[++sent % LINES];

	if (size == sizeof(line->word))
		memcpy(&line->word, buffer, sizeof(line->word));
	else
		line->address = buffer;
	atomic_store_explicit(&line->number, sent, memory_order_release);
}

static void receive_message(void *buffer, size_t size)
{
	struct line *line = &theirs->ring[++received % LINES];

	while (atomic_load_explicit(&line->number, memory_order_acquire) !=
	       received)
		;
	if (size == sizeof(line->word))
		memcpy(buffer, &line->word, sizeof(line->word));
	else
		memcpy(buffer, line->address, size);
}

static void start_send(const void *buffer, size_t size, size_t slot)
{
	send_message(buffer, size);
}

static void start_receive(void *buffer, size_t size, size_t slot)
{
	posted[slot] = buffer;
	posted_size = size;
}

static void wait_all(size_t slots)
{
	for (size_t i = 0; posted_size && i < slots; i++)
		receive_message(posted[i], posted_size);
	posted_size = 0;
}

void open_bare(void)
{
	sides = ft_map(NULL, 2 * sizeof(*sides), MAP_SHARED);
}

void time_bare(enum ft_role role)
{
	static const struct link link = { send_message, receive_message,
					  start_send, start_receive, wait_all };

	ours = &sides[role];
	theirs = &sides[!role];
	time_link(&link, role == FT_SERVER, ours->buffers, "bare");
}
