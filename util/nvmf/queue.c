/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nvmf/queue.h"

#include <string.h>

#include <nvme/util.h>

#define USES_SGL 0x40
#define KEYED_DATA_BLOCK 0x40
#define HOST_TO_CONTROLLER 1
/* As many as Linux makes. */
#define MAX_RETRIES 5
#define RETRY_SECONDS 0.1
/* Without the phase, and the hints on retrying. */
#define STATUS_OF(field) ((field) >> 1 & 0x7ff)

struct wire_command {
	uint8_t opcode, flags;
	__le16 id;
	__le32 nsid;
	uint8_t unused[16];
	__le64 addr;
	/* The length in 24 bits, the key in 32, and the descriptor's type. */
	__le64 segment;
	__le32 words[6];
};

struct wire_completion {
	__le64 result;
	__le16 head, queue, id, status;
};

/* The private data of a request, and that of a refusal. */
struct wire_greeting {
	__le16 format, queue, receive_size, send_size, controller;
};

struct wire_refusal {
	__le16 format, reason;
};

_Static_assert(sizeof(struct wire_command) == 64 &&
		       sizeof(struct wire_completion) == 16,
	       "the sizes are the standard's");

static const char *explain_refusal(const struct greeting *answer, int err)
{
	static const char *const reasons[] = {
		[1] = "the private data has a wrong length",
		[2] = "the private data has an unknown format",
		[3] = "it has no such queue",
		[4] = "the send queue is too large",
		[5] = "the receive queue is too large",
		[6] = "it is out of resources",
		[7] = "it cannot serve so many READs",
		[8] = "it cannot make so many READs",
		[9] = "it has no such controller",
	};
	struct wire_refusal refusal;
	uint16_t reason;

	memcpy(&refusal, answer, sizeof(refusal));
	reason = le16toh(refusal.reason);
	if (err == -FI_ECONNREFUSED && !refusal.format && reason &&
	    reason < ARRAY_SIZE(reasons))
		return reasons[reason];
	return fi_strerror(-err);
}

int queue_open(struct queue *queue, struct fabric *fabric,
	       const struct queue_params *params)
{
	const struct wire_greeting greeting = {
		.queue = htole16(params->id),
		.receive_size = htole16(params->room + 1),
		.send_size = htole16(params->room),
		.controller = htole16(params->controller),
	};
	struct link_params link = { .max_requests = params->room,
				    .reply_size =
					    sizeof(struct wire_completion),
				    .deadline = params->deadline };
	struct greeting answer;
	int err;

	*queue = (struct queue){ .fabric = fabric, .room = params->room };
	memcpy(&link.greeting, &greeting, sizeof(greeting));
	err = link_open(fabric, &link, &queue->link, &answer);
	if (!err)
		return 0;
	note_failure("cannot reach an NVMe/RDMA target at %s: %s", fabric->name,
		     explain_refusal(&answer, err));
	return QUEUE_LOST;
}

void queue_close(struct queue *queue)
{
	link_close(queue->link);
	queue->link = NULL;
	for (size_t slot = 0; slot < MAX_DEPTH; slot++) {
		unmap(queue->fabric, &queue->slots[slot].mapping);
		queue->slots[slot].is_pending = false;
	}
}

bool queue_is_busy(const struct queue *queue)
{
	for (size_t slot = 0; slot < MAX_DEPTH; slot++)
		if (queue->slots[slot].is_pending)
			return true;
	return false;
}

static int lose(struct queue *queue, int err)
{
	queue_close(queue);
	note_failure("lost the connection to %s: %s", queue->fabric->name,
		     fi_strerror(-err));
	return QUEUE_LOST;
}

static int map_data(struct queue *queue, const struct command *command,
		    struct fi_rdmastor_mapping **mapping)
{
	uint32_t direction = command->opcode == nvme_admin_fabrics ?
				     command->nsid :
				     command->opcode;
	const struct offer offer = { direction & HOST_TO_CONTROLLER ?
					     FI_REMOTE_READ :
					     FI_REMOTE_WRITE,
				     command->way, 1 };

	return span_map(command->data, queue->fabric, &offer, mapping);
}

/* A stray or repeated completion must not pass for the slot's next command. */
static uint16_t command_id(const struct queue *queue, unsigned int slot)
{
	return (uint16_t)(queue->slots[slot].generation * MAX_DEPTH + slot);
}

int queue_send(struct queue *queue, unsigned int slot,
	       const struct command *command)
{
	struct fi_rdmastor_mapping **mapping = &queue->slots[slot].mapping;
	struct wire_command wire = { .opcode = command->opcode,
				     .flags = USES_SGL,
				     .nsid = htole32(command->nsid) };
	struct fi_rma_iov chunk = { 0 };
	int err;

	if (!queue->link)
		return lose(queue, -FI_ENOTCONN);
	if (command->data) {
		err = map_data(queue, command, mapping);
		if (err)
			return err;
		chunk = (*mapping)->chunks[0];
	}
	queue->slots[slot].generation++;
	wire.id = htole16(command_id(queue, slot));
	wire.addr = htole64(chunk.addr);
	wire.segment = htole64(chunk.len | chunk.key << 24 |
			       (uint64_t)KEYED_DATA_BLOCK << 56);
	for (size_t i = 0; i < ARRAY_SIZE(wire.words); i++)
		wire.words[i] = htole32(command->words[i]);
	queue->slots[slot].is_pending = true;
	err = link_send(queue->link, &wire, sizeof(wire));
	return err ? lose(queue, err) : 0;
}

int queue_poll(struct queue *queue, double deadline, struct completion *done)
{
	struct wire_completion wire = { 0 };
	ssize_t len = queue->link ? link_receive(queue->link, &wire, deadline) :
				    -FI_ENOTCONN;
	int err;

	/* The transport's own time-out comes before ours. */
	if (len == -FI_ETIMEDOUT && now() >= deadline)
		return -ETIMEDOUT;
	if (len == -FI_EINTR)
		return fail("interrupted");
	if (len < 0)
		return lose(queue, (int)len);
	*done = (struct completion){ le16toh(wire.id) % MAX_DEPTH,
				     STATUS_OF(le16toh(wire.status)),
				     !(le16toh(wire.status) >> 1 & NVME_SC_DNR),
				     le64toh(wire.result) };
	if (len != sizeof(wire) || !queue->slots[done->slot].is_pending ||
	    le16toh(wire.id) != command_id(queue, done->slot)) {
		queue_close(queue);
		return fail("%s sent a malformed completion",
			    queue->fabric->name);
	}
	unmap(queue->fabric, &queue->slots[done->slot].mapping);
	queue->slots[done->slot].is_pending = false;
	err = link_allow(queue->link, queue->room);
	return err ? lose(queue, err) : 0;
}

int queue_await(struct queue *queue, double deadline, struct completion *done)
{
	int err = queue_poll(queue, deadline, done);

	return err == -ETIMEDOUT ? lose(queue, err) : err;
}

/* These last while a target fails over or starts, however often we ask. */
static bool is_not_ready(int status)
{
	return status == NVME_SC_NS_NOT_READY ||
	       (status >> 8 == NVME_SCT_PATH &&
		(status & 0xff) != NVME_SC_ANA_PERSISTENT_LOSS);
}

bool should_retry(const struct completion *done, struct retries *retries,
		  double patience)
{
	if (!done->status || !done->may_retry)
		return false;
	if (retries->last_at <= 0)
		retries->first_at = now();
	if (is_not_ready(done->status) ? now() - retries->first_at > patience :
					 ++retries->count > MAX_RETRIES)
		return false;
	/* From the last try, so that commands that fail together pause once. */
	if (pause_for(retries->last_at + RETRY_SECONDS - now()))
		return false;
	retries->last_at = now();
	return true;
}

int queue_call(struct queue *queue, const struct command *command,
	       double deadline, uint64_t *result)
{
	/* The last try needs time for its answer too. */
	const double patience = (deadline - now()) * 0.9;
	struct retries retries = { 0 };
	struct completion done;
	int err;

	do {
		done = (struct completion){ .slot = MAX_DEPTH };
		err = queue_send(queue, 0, command);
		if (err == -EAGAIN)
			return fail_to_pin();
		/* A last keep-alive may be answered first. */
		while (!err && done.slot)
			err = queue_await(queue, deadline, &done);
		/* A target may hang up after any other refusal of a Connect. */
		if (command->opcode == nvme_admin_fabrics)
			done.may_retry &= done.status ==
					  (NVME_SCT_CMD_SPECIFIC << 8 |
					   NVME_SC_CONNECT_CTRL_BUSY);
	} while (!err && should_retry(&done, &retries, patience));
	if (result)
		*result = done.result;
	return err ? err : done.status;
}

int nvme_check(int status, const char *what)
{
	if (status <= 0)
		return status;
	return fail("cannot %s: %s (status %#x)", what,
		    nvme_status_to_string(status, false), status);
}
