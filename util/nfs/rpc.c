/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/rpc.h"

#include <arpa/inet.h>

#define RETRY_SECONDS 0.2
/* How many resends in a row may restart the timeout. */
#define MAX_RENEWALS 2
/* XID, type, status, an empty or short verifier, and another status. */
#define REPLY_PROLOGUE 64

static int connect_once(struct rpc *rpc, double deadline)
{
	const struct link_params params = { .max_requests = MAX_DEPTH,
					    .reply_size = sizeof(rpc->reply),
					    .greeting = header_greeting(),
					    .deadline = deadline };
	struct greeting answer;
	int err = link_open(rpc->fabric, &params, &rpc->link, &answer);

	if (!err)
		rpc->limits = header_limits(&answer);
	return err;
}

static void disconnect(struct rpc *rpc)
{
	link_close(rpc->link);
	rpc->link = NULL;
}

int rpc_open(struct rpc *rpc)
{
	int err;

	rpc->next_xid = (uint32_t)random_number() * MAX_DEPTH;
	rpc->max_segments = SIZE_MAX;
	if (!rpc->auth)
		return fail("cannot make RPC credentials");
	err = connect_once(rpc, now() + rpc->timeout);
	return err ? fail("cannot reach an NFS/RDMA server at %s: %s",
			  rpc->fabric->name, fi_strerror(-err)) :
		     0;
}

void rpc_abandon(struct rpc *rpc)
{
	disconnect(rpc);
	for (size_t slot = 0; slot < MAX_DEPTH; slot++) {
		unmap(rpc->fabric, &rpc->calls[slot].chunk.mapping);
		rpc->calls[slot].is_pending = false;
	}
}

void rpc_close(struct rpc *rpc)
{
	rpc_abandon(rpc);
	if (rpc->auth)
		auth_destroy(rpc->auth);
}

struct coder *rpc_begin(struct rpc *rpc, uint32_t procedure)
{
	struct rpc_msg call = { .rm_call = { .cb_prog = rpc->program,
					     .cb_vers = rpc->version } };
	struct coder *out = &rpc->arguments;

	coder_open(out, rpc->draft, sizeof(rpc->draft), XDR_ENCODE);
	expect(out, xdr_callhdr(&out->xdr, &call));
	put32(out, procedure);
	expect(out, AUTH_MARSHALL(rpc->auth, &out->xdr));
	rpc->prologue = coder_used(out);
	return out;
}

size_t rpc_max_segments(const struct rpc *rpc, enum chunk_kind kind,
			size_t arguments_len, size_t results_len)
{
	size_t room = header_max_segments(rpc->limits, kind,
					  rpc->prologue + arguments_len,
					  REPLY_PROLOGUE + results_len);

	return MIN(room, rpc->max_segments);
}

static int map_bulk(struct rpc *rpc, const struct rpc_bulk *bulk,
		    struct chunk *chunk)
{
	const struct offer offer = { bulk->kind == READ_CHUNK ? FI_REMOTE_READ :
								FI_REMOTE_WRITE,
				     bulk->way, bulk->max_segments };
	struct span long_reply;

	chunk->kind = bulk->kind;
	if (bulk->kind == NO_CHUNK)
		return 0;
	span_set(&long_reply, rpc->long_reply, sizeof(rpc->long_reply));
	return span_map(bulk->kind == REPLY_CHUNK ? &long_reply : bulk->span,
			rpc->fabric, &offer, &chunk->mapping);
}

static int fail_too_long(const struct rpc *rpc)
{
	return fail("a call is longer than the %zu bytes that %s takes",
		    rpc->limits.call, rpc->fabric->name);
}

int rpc_send(struct rpc *rpc, unsigned int slot, const struct rpc_bulk *bulk)
{
	struct rpc_call *call = &rpc->calls[slot];
	size_t len = coder_used(&rpc->arguments);
	int err = map_bulk(rpc, bulk, &call->chunk);
	struct coder out;

	if (err)
		return err;
	call->xid = rpc->next_xid + slot;
	rpc->next_xid += MAX_DEPTH;
	rpc->draft[0] = htonl(call->xid);
	coder_open(&out, call->message, sizeof(call->message), XDR_ENCODE);
	header_put(&out, call->xid, MAX_DEPTH, &call->chunk, len);
	expect(&out,
	       !rpc->arguments.is_bad &&
		       xdr_opaque(&out.xdr, (char *)rpc->draft, (u_int)len));
	call->len = coder_used(&out);
	if (out.is_bad || call->len > rpc->limits.call) {
		unmap(rpc->fabric, &call->chunk.mapping);
		return fail_too_long(rpc);
	}

	call->is_pending = true;
	call->was_resent = false;
	if (rpc->link && link_send(rpc->link, call->message, call->len))
		disconnect(rpc);
	return 0;
}

static int reconnect(struct rpc *rpc, double deadline)
{
	int err = connect_once(rpc, deadline);

	for (size_t slot = 0; !err && slot < MAX_DEPTH; slot++) {
		struct rpc_call *call = &rpc->calls[slot];

		if (!call->is_pending)
			continue;
		call->was_resent = true;
		err = call->len > rpc->limits.call ?
			      -FI_EMSGSIZE :
			      link_send(rpc->link, call->message, call->len);
	}
	return err;
}

static bool is_reachable(struct rpc *rpc, double deadline)
{
	const struct link_params params = { .max_requests = 1,
					    .reply_size = sizeof(rpc->reply),
					    .greeting = header_greeting(),
					    .deadline = deadline };
	struct greeting answer;
	struct link *link;

	if (link_open(rpc->fabric, &params, &link, &answer))
		return false;
	link_close(link);
	return true;
}

/* Sets *@is_up if the connection stays silent although the server is there. */
static ssize_t await_message(struct rpc *rpc, double deadline, bool *is_up)
{
	const double halfway = now() + rpc->timeout / 2;
	ssize_t result = link_receive(rpc->link, rpc->reply,
				      MIN(halfway, deadline));

	/* The transport's own time-out comes before ours. */
	if (result != -FI_ETIMEDOUT || now() < halfway)
		return result;
	*is_up = is_reachable(rpc, MIN(deadline, now() + rpc->timeout / 4));
	return link_receive(rpc->link, rpc->reply, *is_up ? deadline : 0);
}

/* Gives the length of the next message, on whatever connection. */
static ssize_t receive(struct rpc *rpc)
{
	const double began = now();
	double deadline = began + rpc->timeout;
	unsigned int renewals = 0;

	for (;;) {
		bool is_up = false;
		ssize_t result = 0;

		if (!rpc->link) {
			result = reconnect(rpc, deadline);
			if (!result && renewals++ < MAX_RENEWALS)
				deadline = now() + rpc->timeout;
		}
		if (!result)
			result = await_message(rpc, deadline, &is_up);
		if (result >= 0)
			return result;
		disconnect(rpc);
		if (result == -FI_EMSGSIZE)
			return fail_too_long(rpc);
		if (pause_for(RETRY_SECONDS))
			return -1;
		if (is_up && renewals < MAX_RENEWALS)
			deadline = MAX(deadline, now() + rpc->timeout / 2);
		if (now() >= deadline)
			return fail("no answer from %s for %.0f s: %s",
				    rpc->fabric->name, deadline - began,
				    fi_strerror((int)-result));
	}
}

static bool_t leave_results(XDR *xdr, ...)
{
	return TRUE;
}

static int read_prologue(const struct rpc *rpc, struct coder *in, uint32_t xid)
{
	char verifier[MAX_AUTH_BYTES];
	struct rpc_msg reply = { 0 };
	struct rpc_err error = { 0 };

	reply.acpted_rply.ar_verf.oa_base = verifier;
	reply.acpted_rply.ar_results.proc = leave_results;
	if (!xdr_replymsg(&in->xdr, &reply) || reply.rm_xid != xid)
		return fail("%s sent a malformed RPC reply", rpc->fabric->name);
	_seterr_reply(&reply, &error);
	if (error.re_status == RPC_SUCCESS)
		return 0;
	return fail("%s refused a call: %s", rpc->fabric->name,
		    clnt_sperrno(error.re_status));
}

static int read_reply(struct rpc *rpc, size_t len, struct rpc_reply *reply)
{
	struct coder *in = &reply->results;
	struct reply_header header;
	struct rpc_call *call;
	const char *fault;
	uint32_t xid;

	coder_open(in, rpc->reply, len, XDR_DECODE);
	xid = get32(in);
	reply->slot = xid % MAX_DEPTH;
	call = &rpc->calls[reply->slot];
	if (!call->is_pending || call->xid != xid)
		return fail("%s answered a call that was not made",
			    rpc->fabric->name);
	fault = header_get(in, &call->chunk, &header);
	if (fault)
		return fail("%s %s", rpc->fabric->name, fault);

	if (header.is_refused)
		rpc->max_segments = MIN(rpc->max_segments,
					call->chunk.mapping->chunk_count / 2);
	/* Only after this is the chunk sure to hold what was written. */
	unmap(rpc->fabric, &call->chunk.mapping);
	call->is_pending = false;
	if (link_allow(rpc->link, header.credits))
		disconnect(rpc);
	if (header.is_long)
		coder_open(in, rpc->long_reply, header.written, XDR_DECODE);
	reply->written = header.written;
	reply->was_resent = call->was_resent;
	reply->is_refused = header.is_refused;
	return header.is_refused ? 0 : read_prologue(rpc, in, xid);
}

int rpc_await(struct rpc *rpc, struct rpc_reply *reply)
{
	ssize_t len = receive(rpc);

	if (len >= 0 && !read_reply(rpc, (size_t)len, reply))
		return 0;
	rpc_abandon(rpc);
	return -1;
}

void rpc_drain(struct rpc *rpc)
{
	struct rpc_reply reply;

	for (size_t slot = 0; slot < MAX_DEPTH; slot++)
		while (rpc->calls[slot].is_pending)
			rpc_await(rpc, &reply);
}
