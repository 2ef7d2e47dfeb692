/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An NVMe over Fabrics queue: one link, on which a capsule gets a completion.
 * A command names its data by one key, so scattered pages go through the FMR
 * pool. The queue's size is the link's credits.
 */
#ifndef UTIL_NVMF_QUEUE_H
#define UTIL_NVMF_QUEUE_H

#include <endian.h>

#include <nvme/types.h>

#include "common/pipeline.h"

/* Returned, after fail(), where connecting again may help. */
#define QUEUE_LOST (-2)
/* The length of a keyed segment has 24 bits. */
#define QUEUE_MAX_TRANSFER (8 * MIB)

/* A submission queue entry, in this machine's byte order. */
struct command {
	uint8_t opcode;
	/* The type, in a Fabrics command. */
	uint32_t nsid;
	/* Dwords 10 to 15. */
	uint32_t words[6];
	/* The opcode's or the type's low bits say which way it goes. */
	const struct span *data;
	enum fi_rdmastor_way way;
};

struct completion {
	unsigned int slot;
	/* The type and the code; 0 is success. */
	int status;
	/* Without DNR, an error may pass. */
	bool may_retry;
	uint64_t result;
};

/* How a command has fared so far. It starts zeroed. */
struct retries {
	unsigned int count;
	double first_at, last_at;
};

struct queue {
	struct fabric *fabric;
	/* NULL once it is closed. */
	struct link *link;
	/* Commands that the controller takes at once. */
	uint32_t room;
	struct {
		bool is_pending;
		/* Counts its commands, so that each has its own identifier. */
		uint8_t generation;
		struct fi_rdmastor_mapping *mapping;
	} slots[MAX_DEPTH];
};

struct queue_params {
	uint16_t id;
	/* One less than its entries. */
	uint16_t room;
	uint16_t controller;
	double deadline;
};

/* The Connect command is the caller's to send. */
int queue_open(struct queue *queue, struct fabric *fabric,
	       const struct queue_params *params);
/* Harmless on one that is zeroed or closed. */
void queue_close(struct queue *queue);

bool queue_is_busy(const struct queue *queue);
/* It may return -EAGAIN as span_map() does. */
int queue_send(struct queue *queue, unsigned int slot,
	       const struct command *command);
/*
 * Waits for any command, whose key is dead on return. At the deadline it
 * returns -ETIMEDOUT without failing. An interrupt leaves the queue open.
 */
int queue_poll(struct queue *queue, double deadline, struct completion *done);
/* The same, except that the deadline closes the queue, as any failure does. */
int queue_await(struct queue *queue, double deadline, struct completion *done);
/*
 * Says whether to send a command again, after any pause that is due. A path or
 * a namespace that is not ready gets @patience seconds.
 */
bool should_retry(const struct completion *done, struct retries *retries,
		  double patience);
/* Sends a command in slot 0, again if need be, and returns its status. */
int queue_call(struct queue *queue, const struct command *command,
	       double deadline, uint64_t *result);

/* Turns a status into 0, or into "cannot @what: reason". */
int nvme_check(int status, const char *what);

#endif
