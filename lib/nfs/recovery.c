/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Makes a session, and opens the files again in it. session.h has the steps. */
#include "lib/nfs/client.h"

#define USE_NON_PNFS 0x10000
/* A megabyte of data, and room for what goes with it. */
#define WANTED_MESSAGE (MIB + 4 * KIB)
#define LEAST_MESSAGE (8 * KIB)
#define CACHED_REPLY (2 * KIB)
#define MAX_OPERATIONS 8
#define CALLBACK_PROGRAM 0x40000000

static void put_exchange_id(const struct session *session, struct coder *out)
{
	put32(out, OP_EXCHANGE_ID);
	put64(out, session->verifier);
	put_text(out, session->name);
	put32(out, USE_NON_PNFS);
	/* No protection of the state, and no name of the implementation. */
	put32(out, 0);
	put32(out, 0);
}

static void put_channel(struct coder *out, uint32_t message, uint32_t cached,
			uint32_t slots)
{
	/* No padding of headers. */
	put32(out, 0);
	put32(out, message);
	put32(out, message);
	put32(out, cached);
	put32(out, MAX_OPERATIONS);
	put32(out, slots);
	/* No limit on RDMA READs. */
	put32(out, 0);
}

static void put_create_session(const struct session *session, struct coder *out)
{
	put32(out, OP_CREATE_SESSION);
	put64(out, session->client_id);
	put32(out, session->create_sequence);
	/* No flags, so the back channel is described but not bound. */
	put32(out, 0);
	put_channel(out, WANTED_MESSAGE, CACHED_REPLY, MAX_DEPTH);
	put_channel(out, 4 * KIB, 0, 1);
	put32(out, CALLBACK_PROGRAM);
	put32(out, 1);
	put32(out, AUTH_NONE);
}

static void put_step(struct nfs_call *call, struct coder *out)
{
	const struct session *session = &call->client->session;
	const bool reclaims = session->state == SESSION_RECLAIMING;

	switch (session->state) {
	case SESSION_EXCHANGING:
		put_exchange_id(session, out);
		break;
	case SESSION_CREATING:
		put_create_session(session, out);
		break;
	case SESSION_COMPLETING:
		put32(out, OP_RECLAIM_COMPLETE);
		/* For all file systems. */
		put32(out, false);
		break;
	default:
		put_open(out, session->reopened.owner,
			 session->reopened.access);
		put32(out, false);
		put32(out, reclaims ? CLAIM_PREVIOUS : CLAIM_FH);
		/* It had no delegation. */
		if (reclaims)
			put32(out, 0);
	}
}

static void get_exchange_id(struct session *session, struct coder *in)
{
	get_op(in, OP_EXCHANGE_ID);
	session->client_id = get64(in);
	session->create_sequence = get32(in);
}

static void get_create_session(struct session *session, struct coder *in)
{
	uint32_t request, reply, slots;

	get_op(in, OP_CREATE_SESSION);
	get_fixed(in, session->id, sizeof(session->id));
	/* The sequence number, the flags and the padding. */
	skip_words(in, 3);
	request = get32(in);
	reply = get32(in);
	/* A limit on cached replies or operations shows in a call's status. */
	skip_words(in, 2);
	slots = get32(in);
	if (!expect(in, slots && MIN(request, reply) >= LEAST_MESSAGE))
		return;
	session->max_message = MIN(request, reply);
	session->slot_count = session->slot_limit = MIN(slots, MAX_DEPTH);
	memset(session->slots, 0, sizeof(session->slots));
}

/* If it cannot be opened, the anonymous stateid gets the server's reason. */
static void note_reopened(struct session *session, int status, struct coder *in)
{
	struct stateid stateid = { 0 };
	struct open_file *file;

	if (!status)
		get_open(in, &stateid);
	LIST_FOREACH(file, &session->files, in_session) {
		if (file->owner != session->reopened.owner)
			continue;
		file->stateid = stateid;
		file->needs_open = status && file->needs_reclaim;
		file->needs_reclaim = false;
	}
}

static bool choose_file(struct session *session, bool reclaims)
{
	const struct open_file *file;

	LIST_FOREACH(file, &session->files, in_session) {
		if (reclaims ? file->needs_reclaim : file->needs_open) {
			session->reopened = *file;
			return true;
		}
	}
	return false;
}

/* Sets the call up for @state, or for the first after it with work to do. */
static void enter(struct session *session, enum session_state state)
{
	struct nfs_call *call = &session->recovery;
	struct open_file *file;

	if (state == SESSION_EXCHANGING) {
		session->verifier = random_number();
		LIST_FOREACH(file, &session->files, in_session)
			file->needs_reclaim = true;
	}
	if (state == SESSION_RECLAIMING && !choose_file(session, true))
		state = SESSION_COMPLETING;
	if (state == SESSION_REOPENING && !choose_file(session, false))
		state = SESSION_READY;
	session->state = state;
	call->is_sessionless = state <= SESSION_CREATING;
	call->handle = state == SESSION_RECLAIMING ||
				       state == SESSION_REOPENING ?
			       &session->reopened.handle :
			       NULL;
}

/* Returns the next state, or SESSION_LOST if the refusal is final. */
static enum session_state read_step(struct client *client, int status,
				    struct coder *in)
{
	struct session *session = &client->session;

	switch (session->state) {
	case SESSION_EXCHANGING:
		if (status == NFS4_MINOR_VERS_MISMATCH &&
		    session->minor_version == 2 &&
		    client->params.versions & NFS_V4_1) {
			session->minor_version = 1;
			return SESSION_EXCHANGING;
		}
		if (!status)
			get_exchange_id(session, in);
		return status ? SESSION_LOST : SESSION_CREATING;
	case SESSION_CREATING:
		if (!status)
			get_create_session(session, in);
		return status ? SESSION_LOST : SESSION_RECLAIMING;
	case SESSION_COMPLETING:
		/* If it has not worked, the next OPEN will say so. */
		return SESSION_REOPENING;
	default:
		note_reopened(session, status, in);
		return session->state;
	}
}

static void explain(struct client *client, int status)
{
	struct error *error = &client->rpc.error;

	if (status == NFS4_MINOR_VERS_MISMATCH) {
		error_format(error, EPROTONOSUPPORT,
			     "%s does not serve NFS 4.%u", client->fabric.name,
			     client->session.minor_version);
	} else if (status) {
		explain_status(error, status);
		error_format(error, error->number,
			     "cannot open an NFS 4 session with %s: %s",
			     client->fabric.name, error->text);
	} else {
		explain_malformed(error, client);
	}
}

static void finish_step(struct nfs_call *call, int status,
			struct rpc_reply *reply)
{
	struct client *client = call->client;
	struct session *session = &client->session;
	enum session_state next = SESSION_LOST;

	/* The server has restarted again. */
	if (status == NFS4_BADSESSION || status == NFS4_STALE_CLIENTID) {
		enter(session, SESSION_EXCHANGING);
		if (call_retry(call))
			return;
	} else if (status >= 0) {
		next = read_step(client, status, &reply->results);
	}
	if (next == SESSION_LOST || reply->results.is_bad) {
		if (status >= 0)
			explain(client, status);
		session->state = SESSION_LOST;
		rpc_fail_all(&client->rpc);
		return;
	}
	enter(session, next);
	if (session->state != SESSION_READY)
		call_start(call);
}

void recovery_start(struct client *client)
{
	static const struct nfs_call_ops ops = { .put = put_step,
						 .finish = finish_step };
	struct nfs_call *call = &client->session.recovery;

	call_init(call, client, &ops, 1, NULL);
	call->is_internal = call->rpc.is_urgent = true;
	call->is_cached = call->ignores_lost_state = true;
	enter(&client->session, SESSION_EXCHANGING);
	call_start(call);
}
