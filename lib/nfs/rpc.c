/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nfs/rpc.h"

#include <stdlib.h>

#define RECONNECT_SECONDS 0.2
/* How many resends in a row may restart the timeout. */
#define MAX_RENEWALS 2
/* XID, type, status, an empty or short verifier, and another status. */
#define REPLY_PROLOGUE 64
/* A transport header with no chunk. */
#define PLAIN_HEADER 28
/* A user who has waited in vain once wants to be told, not a long clean-up. */
#define TIMEOUT_AFTER_FAILURE 3
/*
 * Linux sizes its server's send queue by the credits, and a long read takes
 * several entries. Once that queue is full, the server slows to a third.
 */
#define READ_BYTES_PER_CREDIT (128 * KIB)

static void enlist(struct rpc_calls *list, struct rpc_call *call)
{
	call->list = list;
	TAILQ_INSERT_TAIL(list, call, in_list);
}

static void unlist(struct rpc *rpc, struct rpc_call *call)
{
	if (call->list == &rpc->sent) {
		rpc->by_xid[call->xid % MAX_DEPTH] = NULL;
		rpc->sent_count--;
		rpc->bytes_asked -= call->bytes_asked;
	}
	TAILQ_REMOVE(call->list, call, in_list);
	call->list = NULL;
}

void rpc_start(struct rpc *rpc, struct rpc_call *call)
{
	call->was_resent = call->awaits_resend = false;
	enlist(call->is_urgent ? &rpc->urgent : &rpc->waiting, call);
}

void rpc_defer(struct rpc *rpc, struct rpc_call *call, double seconds)
{
	call->retry_at = now() + seconds;
	enlist(&rpc->deferred, call);
	timer_set(rpc->loop, &rpc->retry, MIN(rpc->retry.at, call->retry_at));
}

static void start_deferred(struct timer *timer)
{
	struct rpc *rpc = CONTAINER_OF(timer, struct rpc, retry);
	const double time = now();
	struct rpc_call *next;

	for (struct rpc_call *call = TAILQ_FIRST(&rpc->deferred); call;
	     call = next) {
		next = TAILQ_NEXT(call, in_list);
		if (call->retry_at > time) {
			timer_set(rpc->loop, timer,
				  MIN(timer->at, call->retry_at));
		} else {
			unlist(rpc, call);
			rpc_start(rpc, call);
		}
	}
}

/* Only after the keys are dead is a chunk sure to hold what was written. */
static void *take_back(struct rpc *rpc, struct rpc_call *call)
{
	void *long_message = call->long_message;

	unlist(rpc, call);
	unmap(rpc->fabric, &call->chunk.mapping);
	call->long_message = NULL;
	return long_message;
}

static void fail_call(struct rpc *rpc, struct rpc_call *call)
{
	free(take_back(rpc, call));
	rpc->ops->finish(call, NULL);
}

static void disconnect(struct rpc *rpc)
{
	channel_close(&rpc->channel);
	channel_close(&rpc->probe);
	rpc->has_answered_probe = false;
}

void rpc_cancel(struct rpc *rpc, struct rpc_call *call)
{
	if (call->list == &rpc->sent)
		disconnect(rpc);
	fail_call(rpc, call);
}

static struct rpc_call *first_awaited(const struct rpc *rpc)
{
	if (!TAILQ_EMPTY(&rpc->sent))
		return TAILQ_FIRST(&rpc->sent);
	return TAILQ_FIRST(TAILQ_EMPTY(&rpc->urgent) ? &rpc->waiting :
						       &rpc->urgent);
}

void rpc_fail_all(struct rpc *rpc)
{
	struct rpc_call *call;

	while ((call = first_awaited(rpc)) ||
	       (call = TAILQ_FIRST(&rpc->deferred)))
		rpc_cancel(rpc, call);
	rpc->began = 0;
}

static void wake_by(struct rpc *rpc, double at)
{
	if (at < rpc->watchdog.at)
		timer_set(rpc->loop, &rpc->watchdog, at);
}

void rpc_restart_clock(struct rpc *rpc)
{
	rpc->began = rpc->quiet_since = now();
	rpc->give_up_at = rpc->began + rpc->timeout;
	rpc->renewals = 0;
	rpc->has_answered_probe = false;
	if (rpc->probe.link || rpc->probe.err)
		channel_close(&rpc->probe);
	wake_by(rpc, rpc->began + rpc->timeout / 2);
}

static void give_up(struct rpc *rpc, int err)
{
	if (rpc->has_connected)
		error_format(&rpc->error, ETIMEDOUT,
			     "no answer from %s for %.0f s: %s",
			     rpc->fabric->name, rpc->give_up_at - rpc->began,
			     channel_explain(err));
	else
		error_format(&rpc->error,
			     -err < FI_ERRNO_OFFSET ? -err : ENOTCONN,
			     "cannot reach an NFS/RDMA server at %s: %s",
			     rpc->fabric->name, channel_explain(err));
	if (rpc->loop->hooks)
		rpc->timeout = MIN(rpc->timeout, TIMEOUT_AFTER_FAILURE);
	rpc_fail_all(rpc);
}

/* Every way of losing the connection ends here. */
static void lose(struct rpc *rpc, int err)
{
	const bool was_connected = rpc->channel.is_connected ||
				   rpc->reconnect_at <= 0;

	disconnect(rpc);
	rpc->reconnect_at = now() + RECONNECT_SECONDS;
	if (rpc->began > 0 &&
	    (!rpc->has_connected || rpc->reconnect_at >= rpc->give_up_at))
		give_up(rpc, err);
	if (was_connected)
		rpc->ops->disconnected(rpc);
}

static void open_channel(struct rpc *rpc, struct channel *channel,
			 size_t max_requests)
{
	const struct link_params params = { .max_requests = max_requests,
					    .reply_size = INLINE_SIZE,
					    .greeting = header_greeting(),
					    .wants_invalidation =
						    !rpc->makes_lists,
					    .invitation = header_invitation() };

	channel_open(channel, rpc->fabric, &params);
}

static bool is_open(const struct channel *channel)
{
	return channel->link || channel->err;
}

static void check_silence(struct rpc *rpc, double time)
{
	const double halfway = rpc->quiet_since + rpc->timeout / 2;

	if (time < halfway) {
		wake_by(rpc, halfway);
	} else if (is_open(&rpc->probe)) {
		if (time >= rpc->probe_until)
			lose(rpc, -FI_ETIMEDOUT);
	} else if (!rpc->has_answered_probe) {
		rpc->probe_until = time + rpc->timeout / 4;
		open_channel(rpc, &rpc->probe, 1);
	}
	if (is_open(&rpc->probe))
		wake_by(rpc, rpc->probe_until);
}

static void check_time(struct timer *timer)
{
	struct rpc *rpc = CONTAINER_OF(timer, struct rpc, watchdog);
	const double time = now();

	if (rpc->began <= 0)
		return;
	if (time >= rpc->give_up_at) {
		if (rpc->has_answered_probe && rpc->renewals < MAX_RENEWALS)
			rpc->give_up_at = time + rpc->timeout / 2;
		lose(rpc, -FI_ETIMEDOUT);
	} else if (rpc->channel.is_connected) {
		check_silence(rpc, time);
	}
	if (rpc->began > 0)
		wake_by(rpc, rpc->give_up_at);
}

static void probe_connected(struct channel *channel,
			    const struct greeting *answer)
{
	channel_close(channel);
	CONTAINER_OF(channel, struct rpc, probe)->has_answered_probe = true;
}

static void probe_lost(struct channel *channel, int err,
		       const struct greeting *answer)
{
	lose(CONTAINER_OF(channel, struct rpc, probe), -FI_ETIMEDOUT);
}

size_t rpc_max_segments(const struct rpc *rpc, enum chunk_kind kind,
			size_t arguments_len, size_t results_len)
{
	size_t room = header_max_segments(rpc->limits, kind,
					  rpc->prologue + arguments_len,
					  REPLY_PROLOGUE + results_len);

	return MIN(room, rpc->max_segments);
}

static void put_prologue(struct rpc *rpc, const struct rpc_call *call,
			 struct coder *out)
{
	struct rpc_msg message = { .rm_xid = call->xid,
				   .rm_call = { .cb_prog = rpc->program,
						.cb_vers = call->version } };

	coder_open(out, rpc->body, sizeof(rpc->body), XDR_ENCODE);
	expect(out, xdr_callhdr(&out->xdr, &message));
	put32(out, call->procedure);
	expect(out, AUTH_MARSHALL(rpc->auth, &out->xdr));
}

/* A reply chunk's buffer, or a copy of the call. */
static int map_long_message(struct rpc *rpc, struct rpc_call *call,
			    const void *bytes, size_t len)
{
	struct offer offer = { .access = bytes ? FI_REMOTE_READ :
						 FI_REMOTE_WRITE };
	struct span span;

	free(call->long_message);
	call->long_message = calloc(1, len);
	if (!call->long_message)
		return error_set(&rpc->error, ENOMEM, "out of memory");
	if (bytes)
		memcpy(call->long_message, bytes, len);
	span_set(&span, call->long_message, len);
	return span_map(&span, &rpc->channel, &offer, &call->chunk.mapping,
			&rpc->error);
}

static int map_chunk(struct rpc *rpc, struct rpc_call *call)
{
	struct offer offer = { .access = call->kind == READ_CHUNK ?
						 FI_REMOTE_READ :
						 FI_REMOTE_WRITE };
	struct span span;

	call->chunk.kind = call->kind;
	if (call->kind == NO_CHUNK)
		return 0;
	if (call->kind == REPLY_CHUNK)
		return map_long_message(rpc, call, NULL, RPC_LONG_REPLY_SIZE);
	rpc->ops->offer(call, &span, &offer);
	return span_map(&span, &rpc->channel, &offer, &call->chunk.mapping,
			&rpc->error);
}

/* Gives -EAGAIN if there is no key for it. */
static int send_call(struct rpc *rpc, struct rpc_call *call)
{
	int err = call->chunk.mapping ? 0 : map_chunk(rpc, call);
	struct coder body, out;
	size_t len;

	if (err)
		return err;
	put_prologue(rpc, call, &body);
	rpc->ops->put_arguments(call, &body);
	len = coder_used(&body);
	if (call->chunk.kind == NO_CHUNK &&
	    PLAIN_HEADER + len > rpc->limits.call) {
		err = map_long_message(rpc, call, rpc->body, len);
		if (err)
			return err;
		call->chunk.kind = CALL_CHUNK;
	}
	coder_open(&out, channel_buffer(&rpc->channel), rpc->limits.call,
		   XDR_ENCODE);
	header_put(&out, call->xid, MAX_DEPTH, &call->chunk, len);
	if (call->chunk.kind != CALL_CHUNK)
		put_fixed(&out, rpc->body, len);
	if (body.is_bad || out.is_bad)
		return error_set(
			&rpc->error, EMSGSIZE,
			"a call is longer than the %zu bytes that %s takes",
			rpc->limits.call, rpc->fabric->name);
	channel_send(&rpc->channel, coder_used(&out));
	return 0;
}

/* False if it has to wait for a key. */
static bool send_first_time(struct rpc *rpc, struct rpc_call *call)
{
	int err;

	while (rpc->by_xid[rpc->next_xid % MAX_DEPTH])
		rpc->next_xid++;
	call->xid = rpc->next_xid++;
	err = send_call(rpc, call);
	if (err == -EAGAIN && rpc->sent_count) {
		/* Putting its arguments may have made it urgent. */
		if (call->is_urgent && call->list == &rpc->waiting) {
			unlist(rpc, call);
			enlist(&rpc->urgent, call);
		}
		return false;
	}
	if (err) {
		fail_call(rpc, call);
		return true;
	}
	unlist(rpc, call);
	enlist(&rpc->sent, call);
	rpc->by_xid[call->xid % MAX_DEPTH] = call;
	rpc->sent_count++;
	call->bytes_asked = 0;
	for (size_t i = 0;
	     call->kind == WRITE_CHUNK && i < call->chunk.mapping->chunk_count;
	     i++)
		call->bytes_asked += call->chunk.mapping->chunks[i].len;
	rpc->bytes_asked += call->bytes_asked;
	return true;
}

/* False if one has to wait for a key. */
static bool resend(struct rpc *rpc)
{
	struct rpc_call *call = TAILQ_FIRST(&rpc->sent);

	while (call && rpc->channel.is_connected) {
		int err;

		if (!call->awaits_resend) {
			call = TAILQ_NEXT(call, in_list);
			continue;
		}
		err = send_call(rpc, call);
		if (err == -EAGAIN && call != TAILQ_FIRST(&rpc->sent))
			return false;
		call->awaits_resend = false;
		if (err) {
			/* Its handler may end others. */
			fail_call(rpc, call);
			call = TAILQ_FIRST(&rpc->sent);
		}
	}
	return true;
}

static bool has_room_for(const struct rpc *rpc, const struct rpc_call *call)
{
	return call->kind != WRITE_CHUNK ||
	       rpc->bytes_asked < rpc->credits * READ_BYTES_PER_CREDIT;
}

static struct rpc_call *next_to_send(struct rpc *rpc)
{
	/* Asking may start an urgent one. */
	if (TAILQ_EMPTY(&rpc->urgent) && !TAILQ_EMPTY(&rpc->waiting) &&
	    has_room_for(rpc, TAILQ_FIRST(&rpc->waiting)) &&
	    rpc->ops->may_start(rpc))
		return TAILQ_FIRST(&rpc->waiting);
	return TAILQ_FIRST(&rpc->urgent);
}

void rpc_transmit(struct rpc *rpc)
{
	struct rpc_call *call;
	bool is_waiting;

	if (rpc->must_resend)
		rpc->must_resend = !resend(rpc);
	while (rpc->channel.is_connected && !rpc->must_resend &&
	       rpc->sent_count < MAX_DEPTH && (call = next_to_send(rpc)) &&
	       send_first_time(rpc, call))
		;
	is_waiting = rpc->channel.is_connected ? rpc->sent_count :
						 first_awaited(rpc) != NULL;
	if (!is_waiting) {
		rpc->began = 0;
		return;
	}
	if (rpc->began <= 0)
		rpc_restart_clock(rpc);
	if (is_open(&rpc->channel))
		return;
	if (now() < rpc->reconnect_at)
		wake_by(rpc, rpc->reconnect_at);
	else
		open_channel(rpc, &rpc->channel, MAX_DEPTH);
}

static void connected(struct channel *channel, const struct greeting *answer)
{
	struct rpc *rpc = CONTAINER_OF(channel, struct rpc, channel);
	struct rpc_call *call;

	rpc->has_connected = rpc->must_resend = true;
	rpc->reconnect_at = 0;
	rpc->limits = header_limits(answer);
	rpc->quiet_since = now();
	if (rpc->renewals++ < MAX_RENEWALS)
		rpc->give_up_at = rpc->quiet_since + rpc->timeout;
	wake_by(rpc, rpc->quiet_since + rpc->timeout / 2);
	TAILQ_FOREACH(call, &rpc->sent, in_list) {
		call->was_resent = call->awaits_resend = true;
		if (!rpc->makes_lists)
			unmap(rpc->fabric, &call->chunk.mapping);
	}
}

static void lost(struct channel *channel, int err,
		 const struct greeting *answer)
{
	lose(CONTAINER_OF(channel, struct rpc, channel), err);
}

static bool_t leave_results(XDR *xdr, ...)
{
	return TRUE;
}

static int read_prologue(struct rpc *rpc, struct coder *in, uint32_t xid)
{
	char verifier[MAX_AUTH_BYTES];
	struct rpc_msg reply = { 0 };
	struct rpc_err error = { 0 };
	int number = EPROTO;

	reply.acpted_rply.ar_verf.oa_base = verifier;
	reply.acpted_rply.ar_results.proc = leave_results;
	if (!xdr_replymsg(&in->xdr, &reply) || reply.rm_xid != xid) {
		/* It may be another call's, which would wait in vain. */
		disconnect(rpc);
		return error_set(&rpc->error, EPROTO,
				 "%s sent a malformed RPC reply",
				 rpc->fabric->name);
	}
	_seterr_reply(&reply, &error);
	if (error.re_status == RPC_SUCCESS)
		return 0;
	if (error.re_status == RPC_PROGVERSMISMATCH)
		number = EPROTONOSUPPORT;
	else if (error.re_status == RPC_AUTHERROR)
		number = EACCES;
	return error_set(&rpc->error, number, "%s refused a call: %s",
			 rpc->fabric->name, clnt_sperrno(error.re_status));
}

static void finish_call(struct rpc *rpc, struct rpc_call *call,
			const struct reply_header *header,
			struct rpc_reply *reply)
{
	char *long_message;

	if (header->is_refused)
		rpc->max_segments = MIN(rpc->max_segments,
					call->chunk.mapping->chunk_count / 2);
	if (call == TAILQ_FIRST(&rpc->sent))
		rpc->began = 0;
	long_message = take_back(rpc, call);
	rpc->credits = header->credits;
	channel_allow(&rpc->channel, header->credits);
	if (header->is_long) {
		reply->bytes = long_message;
		reply->len = header->written;
		coder_open(&reply->results, long_message, reply->len,
			   XDR_DECODE);
	}
	reply->written = header->written;
	reply->is_refused = header->is_refused;
	if (!reply->is_refused &&
	    read_prologue(rpc, &reply->results, call->xid))
		reply = NULL;
	rpc->ops->finish(call, reply);
	free(long_message);
}

static void received(struct channel *channel, void *bytes, size_t len)
{
	struct rpc *rpc = CONTAINER_OF(channel, struct rpc, channel);
	const char *fault = "answered a call that was not made";
	struct rpc_reply reply = { .bytes = bytes, .len = len };
	struct reply_header header;
	struct rpc_call *call;
	uint32_t xid;

	coder_open(&reply.results, bytes, len, XDR_DECODE);
	xid = get32(&reply.results);
	call = rpc->by_xid[xid % MAX_DEPTH];
	if (call && call->xid == xid && !call->awaits_resend &&
	    !(fault = header_get(&reply.results, &call->chunk, &header))) {
		finish_call(rpc, call, &header, &reply);
		return;
	}
	error_format(&rpc->error, EPROTO, "%s %s", rpc->fabric->name, fault);
	disconnect(rpc);
	rpc_fail_all(rpc);
}

void rpc_init(struct rpc *rpc)
{
	static const struct channel_ops ops = { connected, received, lost };
	static const struct channel_ops probe_ops = { probe_connected, NULL,
						      probe_lost };
	struct coder out;

	TAILQ_INIT(&rpc->urgent);
	TAILQ_INIT(&rpc->waiting);
	TAILQ_INIT(&rpc->sent);
	TAILQ_INIT(&rpc->deferred);
	rpc->next_xid = (uint32_t)random_number();
	rpc->max_segments = SIZE_MAX;
	rpc->credits = 1;
	put_prologue(rpc, &(struct rpc_call){ 0 }, &out);
	rpc->prologue = coder_used(&out);
	loop_add_channel(rpc->loop, &rpc->probe, &probe_ops);
	loop_add_channel(rpc->loop, &rpc->channel, &ops);
	loop_add_timer(rpc->loop, &rpc->watchdog, check_time);
	loop_add_timer(rpc->loop, &rpc->retry, start_deferred);
}
