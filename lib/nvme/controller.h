/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A controller's life, as steps of one command or one connection each: Connect,
 * enable, Identify, the I/O queues, and shutdown. From when it is ready, a
 * timer sends keep-alives and looks for silence. Any failure closes all its
 * queues.
 *
 * Without an NSID it stops after Identify, and has no I/O queue.
 */
#ifndef LIB_NVME_CONTROLLER_H
#define LIB_NVME_CONTROLLER_H

#include "lib/nvme/identify.h"
#include "lib/nvme/queue.h"

enum controller_step {
	CONTROLLER_DOWN,
	CONTROLLER_REACHING,
	CONTROLLER_CONNECTING,
	CONTROLLER_READING_CAP,
	CONTROLLER_ENABLING,
	CONTROLLER_AWAITING_READY,
	CONTROLLER_IDENTIFYING,
	CONTROLLER_IDENTIFYING_NAMESPACE,
	CONTROLLER_READING_UUID,
	CONTROLLER_READING_ANA,
	CONTROLLER_COUNTING_QUEUES,
	/* These two come once for each I/O queue. */
	CONTROLLER_REACHING_QUEUE,
	CONTROLLER_CONNECTING_QUEUE,
	CONTROLLER_LIVE,
	/* From here on it is live too. */
	CONTROLLER_REIDENTIFYING_NAMESPACE,
	CONTROLLER_REREADING_UUID,
	CONTROLLER_REREADING_ANA,
	CONTROLLER_ASKING,
	CONTROLLER_SHUTTING_DOWN,
};

struct controller {
	struct loop *loop;
	const struct nvme_params *params;
	/* It has become live or gone down, or its ANA state has changed. */
	void (*changed)(struct controller *controller);
	struct fabric fabric;

	enum controller_step step;
	/* It is down, or live with no step under way. */
	bool is_settled;
	/* Why it is down. */
	struct error error;
	struct controller_facts facts;
	struct namespace_facts space;
	/* When it last showed that those still hold, or 0 if they are in doubt.
	 */
	double confirmed_at;
	/* An enum nvme_ana_state. It is optimized unless the log says
	 * otherwise. */
	uint8_t ana_state;
	/* What was written to CC. */
	uint32_t configuration;

	struct queue admin, *io;
	uint32_t queue_count, queues_up, next_queue;

	/* The step's command, its data, and its status once it is done. */
	struct command command;
	struct retries retries;
	size_t len;
	union {
		uint8_t bytes[NVME_IDENTIFY_DATA_SIZE];
		struct nvmf_connect_data connect;
		struct nvme_id_ctrl identity;
		struct nvme_id_ns space;
	} data;
	int status;
	struct timer deadline, resend;

	struct command keep_alive;
	double keep_alive_sent_at;
	struct timer pulse;
};

/* The owner has set the first three members, and zeroed the rest. */
int controller_init(struct controller *controller);
/* After the loop is closed. */
void controller_destroy(struct controller *controller);

/* Its fabric has to be open. */
void controller_start(struct controller *controller);
void controller_fail(struct controller *controller, const struct error *error);
/* Takes it down, with a shutdown if it is live. It may wait briefly. */
void controller_stop(struct controller *controller);

static inline bool controller_is_live(const struct controller *controller)
{
	return controller->step >= CONTROLLER_LIVE;
}

/*
 * Whether the namespace is known to be the one that it described. If not, it
 * identifies that again, and then calls changed().
 */
bool controller_confirm(struct controller *controller);
/* From the status of an I/O command. */
void controller_note_status(struct controller *controller, int status);
unsigned int controller_commands(const struct controller *controller);
/* They take turns. */
struct queue *controller_next_queue(struct controller *controller);

/* Waits until it is live. A failure is in last_error. */
int controller_await(struct controller *controller);
/* Reads @len bytes into controller->data. Gives the status, or as above. */
int controller_ask(struct controller *controller, struct command command,
		   size_t len);

#endif
