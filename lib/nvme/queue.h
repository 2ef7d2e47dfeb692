/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An NVMe over Fabrics queue: one channel, on which a capsule gets a
 * completion. A command names its data by one key, so scattered pages go
 * through the FMR pool. A small write's data goes in the capsule, and needs no
 * key. The queue's size is the link's credits.
 */
#ifndef LIB_NVME_QUEUE_H
#define LIB_NVME_QUEUE_H

#include "lib/loop.h"
#include "lib/nvme/nvme.h"

#define COMMAND_SIZE 64
#define RETRY_SECONDS 0.1

struct completion {
	/* The type and the code; 0 is success. */
	int status;
	/* Without DNR, an error may pass. */
	bool may_retry;
	uint64_t result;
};

/* How a command has fared so far. It starts zeroed. */
struct retries {
	unsigned int count;
	double first_at;
};

/* A submission queue entry, in this machine's byte order. */
struct command {
	uint8_t opcode;
	/* The type, in a Fabrics command. */
	uint32_t nsid;
	/* Dwords 10 to 15. */
	uint32_t words[6];
	/* Its key is dead. With no @done, the queue has been closed. */
	void (*finish)(struct command *command, const struct completion *done);

	/* NULL unless it is under way. */
	struct queue *queue;
	uint16_t id;
	struct fi_rdmastor_mapping *mapping;
	/* While it is not under way, this is for its owner's lists. */
	TAILQ_ENTRY(command) in_list;
};

TAILQ_HEAD(commands, command);

struct queue;

struct queue_ops {
	/* The Connect command is the owner's to send. */
	void (*connected)(struct queue *queue);
	/* The owner has to close it. */
	void (*failed)(struct queue *queue, const struct error *error);
};

struct queue {
	struct channel channel;
	const struct queue_ops *ops;
	struct controller *controller;
	struct fabric *fabric;
	bool has_connected;
	/* Commands that the controller takes at once. */
	uint16_t room;
	/* Data that a capsule can carry. */
	size_t capsule_room;
	enum fi_rdmastor_way way;

	struct commands sent;
	unsigned int sent_count;
	/* When the oldest command became so. */
	double waiting_since;
	/* A command's place is its identifier's remainder. */
	struct command *by_id[MAX_DEPTH];
	uint16_t next_id;
};

/* The owner has set the ops, the controller and the fabric. */
void queue_init(struct queue *queue, struct loop *loop);
/* @room is one less than its entries. */
void queue_open(struct queue *queue, uint16_t id, uint16_t room,
		uint16_t controller);
/* Finishes the commands under way. It may be closed already. */
void queue_close(struct queue *queue);

/*
 * The opcode's or the type's low bits say which way @data goes, if there is
 * any. It fails as span_map() does.
 */
int queue_send(struct queue *queue, struct command *command,
	       const struct span *data, struct error *error);

static inline bool is_path_status(int status)
{
	return status >> 8 == NVME_SCT_PATH;
}

/*
 * Says whether to send a command again, after RETRY_SECONDS. A path or a
 * namespace that is not ready gets @patience seconds.
 */
bool should_retry(const struct completion *done, struct retries *retries,
		  double patience);
/* "cannot @what: reason", with the nearest errno. Returns that, negated. */
int explain_nvme_status(struct error *error, int status, const char *what);

#endif
