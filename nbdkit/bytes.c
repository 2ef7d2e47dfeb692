/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An unaligned request becomes a vector of three pieces: the start of its first
 * block, the client's buffer, and the rest of its last block. A write reads
 * those two blocks first, and would undo whatever reached them in between. So
 * each write claims its blocks, and an unaligned one shares them with no other.
 * The claims are the process's, since a client may have several connections.
 */
#include "bytes.h"

#include <errno.h>
#include <stdlib.h>

struct claim {
	TAILQ_ENTRY(claim) in_order;
	uint64_t start, end;
	bool is_exclusive;
};

struct padded {
	/* Whole blocks. */
	uint64_t start, end;
	/* Room for the first block, and then for the last. */
	char *edges;
	struct iovec iov[3];
};

static pthread_mutex_t claims_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t claim_ended = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, claim) claims = TAILQ_HEAD_INITIALIZER(claims);

/* Only earlier claims count, so none starves. */
static bool must_wait(const struct claim *claim)
{
	for (const struct claim *other = TAILQ_FIRST(&claims); other != claim;
	     other = TAILQ_NEXT(other, in_order))
		if ((other->is_exclusive || claim->is_exclusive) &&
		    other->start < claim->end && claim->start < other->end)
			return true;
	return false;
}

static void begin_claim(struct claim *claim)
{
	pthread_mutex_lock(&claims_lock);
	TAILQ_INSERT_TAIL(&claims, claim, in_order);
	while (must_wait(claim))
		pthread_cond_wait(&claim_ended, &claims_lock);
	pthread_mutex_unlock(&claims_lock);
}

static void end_claim(struct claim *claim)
{
	pthread_mutex_lock(&claims_lock);
	TAILQ_REMOVE(&claims, claim, in_order);
	pthread_cond_broadcast(&claim_ended);
	pthread_mutex_unlock(&claims_lock);
}

static uint64_t round_down(const struct disk *disk, uint64_t offset)
{
	return offset - offset % disk->info->block_size;
}

static uint64_t round_up(const struct disk *disk, uint64_t offset)
{
	return round_down(disk, offset + disk->info->block_size - 1);
}

static bool is_aligned(const struct disk *disk, uint32_t length,
		       uint64_t offset)
{
	return !((offset | length) % disk->info->block_size);
}

static int move(struct disk *disk, enum rdmastor_op op, void *buffer,
		uint32_t length, uint64_t offset)
{
	return disk_run(disk, (struct rdmastor_request){ .op = op,
							 .offset = offset,
							 .buffer = buffer,
							 .length = length });
}

/* Fills the pieces before and after the client's buffer from the disk. */
static int read_edges(struct disk *disk, struct padded *padded)
{
	const uint32_t block = disk->info->block_size;
	struct iovec *head = &padded->iov[0], *tail = &padded->iov[2];

	if (head->iov_len &&
	    move(disk, RDMASTOR_READ, padded->edges, block, padded->start))
		return -1;
	if (head->iov_len && padded->end - padded->start == block)
		tail->iov_base = padded->edges + block - tail->iov_len;
	else if (tail->iov_len)
		return move(disk, RDMASTOR_READ, padded->edges + block, block,
			    padded->end - block);
	return 0;
}

static int move_unaligned(struct disk *disk, enum rdmastor_op op, void *buffer,
			  uint32_t length, uint64_t offset)
{
	const size_t size = 2 * (size_t)disk->info->block_size;
	struct padded padded = { .start = round_down(disk, offset),
				 .end = round_up(disk, offset + length),
				 .edges = malloc(size) };
	const size_t after = padded.end - offset - length;
	int err;

	if (!padded.edges) {
		nbdkit_error("out of memory");
		nbdkit_set_error(ENOMEM);
		return -1;
	}
	padded.iov[0] = (struct iovec){ padded.edges, offset - padded.start };
	padded.iov[1] = (struct iovec){ buffer, length };
	padded.iov[2] = (struct iovec){ padded.edges + size - after, after };
	err = op == RDMASTOR_WRITE ? read_edges(disk, &padded) : 0;
	if (!err)
		err = disk_run(
			disk, (struct rdmastor_request){ .op = op,
							 .offset = padded.start,
							 .iov = padded.iov,
							 .iov_count = 3 });
	free(padded.edges);
	return err;
}

int read_bytes(struct disk *disk, void *buffer, uint32_t length,
	       uint64_t offset)
{
	if (is_aligned(disk, length, offset))
		return move(disk, RDMASTOR_READ, buffer, length, offset);
	return move_unaligned(disk, RDMASTOR_READ, buffer, length, offset);
}

int write_bytes(struct disk *disk, const void *buffer, uint32_t length,
		uint64_t offset)
{
	struct claim claim = {
		.start = round_down(disk, offset),
		.end = round_up(disk, offset + length),
		.is_exclusive = !is_aligned(disk, length, offset),
	};
	void *data = (void *)buffer;
	int err;

	if (disk->info->block_size == 1)
		return move(disk, RDMASTOR_WRITE, data, length, offset);
	begin_claim(&claim);
	if (claim.is_exclusive)
		err = move_unaligned(disk, RDMASTOR_WRITE, data, length,
				     offset);
	else
		err = move(disk, RDMASTOR_WRITE, data, length, offset);
	end_claim(&claim);
	return err;
}

/* It needs no claim: old data that comes back is as good as discarded. */
int discard_bytes(struct disk *disk, uint32_t length, uint64_t offset)
{
	const uint64_t start = round_up(disk, offset);
	const uint64_t end = round_down(disk, offset + length);

	if (start >= end)
		return 0;
	return disk_try(disk,
			(struct rdmastor_request){ .op = RDMASTOR_DISCARD,
						   .offset = start,
						   .length = end - start });
}
