/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nvme/queue.h"

#include <nvme/util.h>

#define USES_SGL 0x40
/* A descriptor's type and subtype. */
#define KEYED_DATA_BLOCK 0x40
#define INVALIDATE_KEY 0x0f
#define DATA_IN_CAPSULE 0x01
#define HOST_TO_CONTROLLER 1
/* As many as Linux makes. */
#define MAX_RETRIES 5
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

_Static_assert(sizeof(struct wire_command) == COMMAND_SIZE &&
		       sizeof(struct wire_completion) == 16,
	       "the sizes are the standard's");

static struct queue *queue_of(struct channel *channel)
{
	return CONTAINER_OF(channel, struct queue, channel);
}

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
	return channel_explain(err);
}

static void lost(struct channel *channel, int err,
		 const struct greeting *answer)
{
	struct queue *queue = queue_of(channel);
	struct error error;

	error_format(&error, -err < FI_ERRNO_OFFSET ? -err : ECONNRESET,
		     "%s %s: %s",
		     queue->has_connected ?
			     "lost the connection to" :
			     "cannot reach an NVMe/RDMA target at",
		     queue->fabric->name, explain_refusal(answer, err));
	queue->ops->failed(queue, &error);
}

static void connected(struct channel *channel, const struct greeting *answer)
{
	struct queue *queue = queue_of(channel);

	queue->has_connected = true;
	queue->ops->connected(queue);
}

static void finish(struct queue *queue, struct command *command,
		   const struct completion *done)
{
	unmap(queue->fabric, &command->mapping);
	TAILQ_REMOVE(&queue->sent, command, in_list);
	queue->sent_count--;
	queue->by_id[command->id % MAX_DEPTH] = NULL;
	command->queue = NULL;
	command->finish(command, done);
}

static void received(struct channel *channel, void *reply, size_t len)
{
	struct queue *queue = queue_of(channel);
	struct wire_completion wire = { 0 };
	struct command *command;
	struct completion done;
	struct error error;

	memcpy(&wire, reply, len);
	command = queue->by_id[le16toh(wire.id) % MAX_DEPTH];
	/* A stray or repeated one must not pass for a later command's. */
	if (len != sizeof(wire) || !command ||
	    command->id != le16toh(wire.id)) {
		error_format(&error, EPROTO, "%s sent a malformed completion",
			     queue->fabric->name);
		queue->ops->failed(queue, &error);
		return;
	}
	done = (struct completion){ STATUS_OF(le16toh(wire.status)),
				    !(le16toh(wire.status) >> 1 & NVME_SC_DNR),
				    le64toh(wire.result) };
	if (command == TAILQ_FIRST(&queue->sent) && queue->sent_count > 1)
		queue->waiting_since = now();
	channel_allow(channel, queue->room);
	finish(queue, command, &done);
}

void queue_init(struct queue *queue, struct loop *loop)
{
	static const struct channel_ops ops = { connected, received, lost };

	TAILQ_INIT(&queue->sent);
	loop_add_channel(loop, &queue->channel, &ops);
}

void queue_open(struct queue *queue, uint16_t id, uint16_t room,
		uint16_t controller)
{
	const struct wire_greeting greeting = {
		.queue = htole16(id),
		.receive_size = htole16(room + 1),
		.send_size = htole16(room),
		.controller = htole16(controller),
	};
	struct link_params params = { .max_requests = room,
				      .reply_size =
					      sizeof(struct wire_completion),
				      .wants_invalidation = true };

	memcpy(&params.greeting, &greeting, sizeof(greeting));
	queue->room = room;
	queue->has_connected = false;
	queue->capsule_room = 0;
	queue->way = FI_RDMASTOR_WAY_AUTO;
	channel_open(&queue->channel, queue->fabric, &params);
}

void queue_close(struct queue *queue)
{
	channel_close(&queue->channel);
	while (queue->sent_count)
		finish(queue, TAILQ_FIRST(&queue->sent), NULL);
}

static bool sends_data(const struct command *command)
{
	return (command->opcode == nvme_admin_fabrics ? command->nsid :
							command->opcode) &
	       HOST_TO_CONTROLLER;
}

/* Returns how many bytes it has put into the capsule, or a failure. */
static ssize_t describe_data(struct queue *queue, struct command *command,
			     const struct span *data, struct wire_command *wire,
			     struct error *error)
{
	const bool sends = sends_data(command);
	struct offer offer = { .access = sends ? FI_REMOTE_READ :
						 FI_REMOTE_WRITE,
			       .way = queue->way };
	const size_t len = sends ? span_len(data) : SIZE_MAX;
	const struct fi_rma_iov *chunk;
	int err;

	if (len <= queue->capsule_room) {
		span_gather(data, (char *)channel_buffer(&queue->channel) +
					  COMMAND_SIZE);
		wire->segment = htole64(len | (uint64_t)DATA_IN_CAPSULE << 56);
		return (ssize_t)len;
	}
	err = span_map(data, &queue->channel, &offer, &command->mapping, error);
	if (err)
		return err;
	chunk = command->mapping->chunks;
	wire->addr = htole64(chunk->addr);
	wire->segment |= htole64(chunk->len | chunk->key << 24);
	if (offer.is_links)
		wire->segment |= htole64((uint64_t)INVALIDATE_KEY << 56);
	return 0;
}

int queue_send(struct queue *queue, struct command *command,
	       const struct span *data, struct error *error)
{
	struct wire_command wire = {
		.opcode = command->opcode,
		.flags = USES_SGL,
		.nsid = htole32(command->nsid),
		.segment = htole64((uint64_t)KEYED_DATA_BLOCK << 56),
	};
	const ssize_t carried =
		data ? describe_data(queue, command, data, &wire, error) : 0;

	if (carried < 0)
		return (int)carried;
	/* The last identifier stands for none, in a target's error log. */
	while (queue->by_id[queue->next_id % MAX_DEPTH] ||
	       (queue->next_id == UINT16_MAX &&
		queue->sent_count < MAX_DEPTH - 1))
		queue->next_id++;
	command->id = queue->next_id++;
	command->queue = queue;
	queue->by_id[command->id % MAX_DEPTH] = command;
	TAILQ_INSERT_TAIL(&queue->sent, command, in_list);
	if (!queue->sent_count++)
		queue->waiting_since = now();

	wire.id = htole16(command->id);
	for (size_t i = 0; i < ARRAY_SIZE(wire.words); i++)
		wire.words[i] = htole32(command->words[i]);
	memcpy(channel_buffer(&queue->channel), &wire, sizeof(wire));
	channel_send(&queue->channel, sizeof(wire) + (size_t)carried);
	return 0;
}

/* These last while a target fails over or starts, however often we ask. */
static bool is_not_ready(int status)
{
	return status == NVME_SC_NS_NOT_READY ||
	       (is_path_status(status) &&
		(status & 0xff) != NVME_SC_ANA_PERSISTENT_LOSS);
}

bool should_retry(const struct completion *done, struct retries *retries,
		  double patience)
{
	if (!done->status || !done->may_retry)
		return false;
	if (retries->first_at <= 0)
		retries->first_at = now();
	return is_not_ready(done->status) ?
		       now() - retries->first_at <= patience :
		       ++retries->count <= MAX_RETRIES;
}

int explain_nvme_status(struct error *error, int status, const char *what)
{
	int number = EIO;

	if (status == NVME_SC_CAP_EXCEEDED)
		number = ENOSPC;
	else if (status == NVME_SC_NS_WRITE_PROTECTED)
		number = EROFS;
	else if (status == NVME_SC_RESERVATION_CONFLICT)
		number = EBUSY;
	return error_set(error, number, "%s%s%s%s (status %#x)",
			 what ? "cannot " : "", what ? what : "",
			 what ? ": " : "", nvme_status_to_string(status, false),
			 status);
}
