/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A session's slots, its lease, and its open files. */
#include "lib/nfs/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/nfs/client.h"

#define RENEWALS_PER_LEASE 3
#define LONGEST_RENEWAL_INTERVAL 30.0
/* What a READ or WRITE needs of a message beside its data. */
#define MESSAGE_OVERHEAD KIB

static struct slot *free_slot(struct session *session)
{
	for (uint32_t i = 0; i < session->slot_limit; i++)
		if (!session->slots[i].is_held)
			return &session->slots[i];
	return NULL;
}

bool session_may_start(struct client *client)
{
	struct session *session = &client->session;

	if (session->state == SESSION_LOST && !session->slots_held)
		recovery_start(client);
	return session->state == SESSION_READY &&
	       session->slots_held < session->slot_limit;
}

/* A call with a slot must get past those that wait for one. */
static void take_slot(struct session *session, struct nfs_call *call)
{
	call->slot = free_slot(session);
	call->slot->is_held = true;
	call->slot->sequence++;
	call->rpc.is_urgent = true;
	session->slots_held++;
}

static void release_slot(struct session *session, struct nfs_call *call)
{
	call->slot->is_held = false;
	call->slot = NULL;
	call->rpc.is_urgent = call == &session->recovery;
	session->slots_held--;
}

/* A recovery that is under way sees its own call's failure. */
static void lose(struct session *session)
{
	if (session->state == SESSION_READY)
		session->state = SESSION_LOST;
}

void session_abandon_slot(struct nfs_call *call)
{
	if (!call->slot)
		return;
	release_slot(&call->client->session, call);
	lose(&call->client->session);
}

static uint32_t slot_number(const struct session *session,
			    const struct nfs_call *call)
{
	return (uint32_t)(call->slot - session->slots);
}

static uint32_t highest_held(const struct session *session)
{
	uint32_t highest = session->slot_count - 1;

	while (highest >= session->slot_limit &&
	       !session->slots[highest].is_held)
		highest--;
	return highest;
}

void session_put_prefix(struct nfs_call *call, struct coder *out)
{
	struct session *session = &call->client->session;

	/* An empty tag. */
	put32(out, 0);
	put32(out, session->minor_version);
	put32(out, call->op_count + !call->is_sessionless + !!call->handle);
	if (call->is_sessionless)
		return;
	if (!call->slot)
		take_slot(session, call);
	put32(out, OP_SEQUENCE);
	put_fixed(out, session->id, sizeof(session->id));
	put32(out, call->slot->sequence);
	put32(out, slot_number(session, call));
	put32(out, highest_held(session));
	put32(out, call->is_cached);
	if (call->handle)
		put_fh(out, call->handle);
}

static void get_sequence(struct session *session, const struct nfs_call *call,
			 struct coder *in)
{
	char id[sizeof(session->id)] = { 0 };
	uint32_t target;

	get_fixed(in, id, sizeof(id));
	expect(in, !memcmp(id, session->id, sizeof(id)));
	expect(in, get32(in) == call->slot->sequence);
	expect(in, get32(in) == slot_number(session, call));
	/* The highest slot that it takes, and the highest that it wants used.
	 */
	get32(in);
	target = get32(in);
	/* Its flags are about callbacks, and state whose loss shows anyway. */
	get32(in);
	if (!in->is_bad)
		session->slot_limit = MIN(target, session->slot_count - 1) + 1;
}

static bool means_lost_session(int status)
{
	return status == NFS4_BADSESSION || status == NFS4_DEADSESSION ||
	       status == NFS4_BADSLOT || status == NFS4_BAD_HIGH_SLOT ||
	       status == NFS4_SEQ_MISORDERED ||
	       status == NFS4_CONN_NOT_BOUND_TO_SESSION ||
	       status == NFS4_STALE_CLIENTID || status == NFS4_EXPIRED;
}

static bool means_lost_state(int status)
{
	return means_lost_session(status) || status == NFS4_BAD_STATEID ||
	       status == NFS4_STALE_STATEID || status == NFS4_ADMIN_REVOKED;
}

static int after_refused_sequence(struct session *session,
				  struct nfs_call *call, int status)
{
	call->may_have_run |= call->rpc.was_resent;
	/* An earlier copy is still being carried out. */
	if (status == NFS_LATER)
		return status;
	if (status == NFS4_RETRY_UNCACHED_REP ||
	    status == NFS4_SEQ_FALSE_RETRY) {
		release_slot(session, call);
		return NFS_LATER;
	}
	/* A refusal does not use up the sequence number. */
	call->slot->sequence--;
	release_slot(session, call);
	if (!means_lost_session(status))
		return status;
	lose(session);
	if (call == &session->recovery)
		return NFS4_BADSESSION;
	return call->ignores_lost_state ? status : NFS_LATER;
}

int session_get_prefix(struct nfs_call *call, int status, struct coder *in)
{
	struct session *session = &call->client->session;
	uint32_t count;

	skip_bytes(in);
	count = get32(in);
	if (call->is_sessionless || !expect(in, count || status))
		return status;
	if (count)
		expect(in, get32(in) == OP_SEQUENCE);
	if (!count || get32(in))
		return expect(in, status) ?
			       after_refused_sequence(session, call, status) :
			       0;
	get_sequence(session, call, in);
	if (!status && call->handle)
		get_fh_result(in, call->handle);
	if (in->is_bad)
		return status;
	release_slot(session, call);

	/* More than SEQUENCE, PUTFH and one other: a change may have been made.
	 */
	call->may_have_run |= status == NFS4_RETRY_UNCACHED_REP ||
			      (status == NFS_LATER && count > 3);
	if (status == NFS4_RETRY_UNCACHED_REP)
		return NFS_LATER;
	if (!means_lost_state(status) || call->ignores_lost_state)
		return status;
	lose(session);
	return NFS_LATER;
}

static void put_nothing(struct nfs_call *call, struct coder *out)
{
}

static void renewed(struct nfs_call *call, int status, struct rpc_reply *reply)
{
	struct session *session = &call->client->session;

	timer_set(&call->client->loop, &session->renewal_timer,
		  now() + session->renewal_interval);
}

/* Any call renews the lease, and a lone SEQUENCE is the cheapest. */
static void renew(struct timer *timer)
{
	static const struct nfs_call_ops ops = { .put = put_nothing,
						 .finish = renewed };
	struct client *client = CONTAINER_OF(timer, struct client,
					     session.renewal_timer);
	struct nfs_call *call = &client->session.renewal;

	if (call->rpc.list || client->session.renewal_interval <= 0)
		return;
	call_init(call, client, &ops, 0, NULL);
	call->is_internal = true;
	call_start(call);
}

void session_renew_soon(struct client *client)
{
	if (client->session.renewal_interval > 0)
		timer_set(&client->loop, &client->session.renewal_timer, now());
}

void session_open(struct client *client)
{
	struct session *session = &client->session;
	char host[65] = "";

	gethostname(host, sizeof(host) - 1);
	loop_lock(&client->loop);
	snprintf(session->name, sizeof(session->name),
		 "rdmastor %s %016" PRIx64, host, random_number());
	session->is_used = true;
	session->minor_version = client->params.versions & NFS_V4_2 ? 2 : 1;
	loop_add_timer(&client->loop, &session->renewal_timer, renew);
	loop_unlock(&client->loop);
}

void session_keep_lease(struct client *client, uint32_t lease_seconds)
{
	struct session *session = &client->session;

	loop_lock(&client->loop);
	session->renewal_interval =
		MIN(MAX(lease_seconds, 3.0) / RENEWALS_PER_LEASE,
		    LONGEST_RENEWAL_INTERVAL);
	timer_set(&client->loop, &session->renewal_timer,
		  now() + session->renewal_interval);
	loop_unlock(&client->loop);
}

bool session_has_version42(struct client *client)
{
	bool has_it;

	loop_lock(&client->loop);
	has_it = client->session.minor_version == 2;
	loop_unlock(&client->loop);
	return has_it;
}

uint32_t session_max_transfer(struct client *client)
{
	uint32_t most;

	loop_lock(&client->loop);
	most = client->session.max_message - (uint32_t)MESSAGE_OVERHEAD;
	loop_unlock(&client->loop);
	return most - most % (uint32_t)(4 * KIB);
}

/* If a recovery has come between, the file's first use will start another. */
void session_add_file(struct client *client, struct open_file *file)
{
	loop_lock(&client->loop);
	LIST_INSERT_HEAD(&client->session.files, file, in_session);
	loop_unlock(&client->loop);
}

static bool is_usable(const struct client *client)
{
	return client->session.state == SESSION_READY &&
	       client->rpc.channel.is_connected;
}

bool session_remove_file(struct client *client, struct open_file *file)
{
	LIST_REMOVE(file, in_session);
	return is_usable(client);
}

static int destroy(struct client *client, enum nfs4_op op)
{
	struct session *session = &client->session;
	struct exchange exchange;
	struct coder *out = exchange_begin(&exchange, &client->nfs, 1, NULL);

	put32(out, op);
	if (op == OP_DESTROY_SESSION)
		put_fixed(out, session->id, sizeof(session->id));
	else
		put64(out, session->client_id);
	exchange.call.is_sessionless = exchange.call.rpc.is_urgent = true;
	return exchange_run_briefly(&exchange, SESSION_PARTING_SECONDS);
}

/* A record that is left would prolong the server's next grace period. */
void session_close(struct client *client)
{
	struct session *session = &client->session;

	session->renewal_interval = 0;
	if (is_usable(client) && !destroy(client, OP_DESTROY_SESSION))
		destroy(client, OP_DESTROY_CLIENTID);
}
