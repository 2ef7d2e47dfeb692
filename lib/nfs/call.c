/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nfs/call.h"

#include "lib/nfs/client.h"

/* Between tries: a quarter of the time so far, within these bounds. */
#define SHORTEST_PAUSE 0.05
#define LONGEST_PAUSE 1.0
/* In time-outs. A server's grace period is 90 s, and Linux may double it. */
#define PATIENCE 3

/* The server's own numbers need not be this system's. */
static const struct reason {
	int status;
	int error;
	const char *text;
} reasons[] = {
	{ 1, EPERM, NULL },
	{ 2, ENOENT, NULL },
	{ 5, EIO, NULL },
	{ 6, ENXIO, NULL },
	{ 13, EACCES, NULL },
	{ 17, EEXIST, NULL },
	{ 18, EXDEV, NULL },
	{ 19, ENODEV, NULL },
	{ 20, ENOTDIR, NULL },
	{ 21, EISDIR, NULL },
	{ 22, EINVAL, NULL },
	{ 27, EFBIG, NULL },
	{ 28, ENOSPC, NULL },
	{ 30, EROFS, NULL },
	{ 31, EMLINK, NULL },
	{ 63, ENAMETOOLONG, NULL },
	{ 66, ENOTEMPTY, NULL },
	{ 69, EDQUOT, NULL },
	{ 70, ESTALE, NULL },
	{ 71, EREMOTE, NULL },
	{ 10001, ESTALE, "The server does not know the file handle" },
	{ 10003, EIO, "The directory changed while it was being read" },
	{ 10004, EOPNOTSUPP, NULL },
	{ 10005, EIO, "The answer does not fit the buffer" },
	{ 10006, EIO, "The server had an internal error" },
	{ NFS_LATER, ETIMEDOUT, "The server keeps saying to try later" },
	{ 10012, EBUSY, "Another client has locked the file" },
	{ NFS4_GRACE, ETIMEDOUT, "The server stays in its grace period" },
	{ 10014, ESTALE, "The file handle has expired" },
	{ 10015, EBUSY, "Another client denies this access to the file" },
	{ 10016, EACCES, "The export does not take sec=sys" },
	{ 10019, EREMOTE, "The file system is on another server" },
	{ 10029, ELOOP, NULL },
	{ 10032, EOPNOTSUPP, "The server cannot set such an attribute" },
	{ 10039, EPERM, "The server does not take this owner as a number" },
	{ 10040, EILSEQ, "The server does not take a character of the name" },
	{ 10041, EINVAL, "The server does not take the name" },
	{ 10046, EBUSY, "The file is open" },
};

int explain_status(struct error *error, int status)
{
	const struct reason *at = reasons;

	while (at < reasons + ARRAY_SIZE(reasons) && at->status != status)
		at++;
	if (at == reasons + ARRAY_SIZE(reasons))
		error_format(error, EIO, "NFS error %d", status);
	else
		error_format(error, at->error, "%s",
			     at->text ? at->text : strerror(at->error));
	return error->number;
}

int explain_malformed(struct error *error, const struct client *client)
{
	return error_set(error, EPROTO, "%s sent a malformed NFS reply",
			 client->fabric.name);
}

static struct nfs_call *call_of(struct rpc_call *call)
{
	return CONTAINER_OF(call, struct nfs_call, rpc);
}

static struct client *client_of_rpc(struct rpc *rpc)
{
	return CONTAINER_OF(rpc, struct client, rpc);
}

static bool is_compound(const struct nfs_call *call)
{
	return call->rpc.version == 4 && call->rpc.procedure;
}

void call_init(struct nfs_call *call, struct client *client,
	       const struct nfs_call_ops *ops, uint32_t procedure,
	       const struct nfs_handle *handle)
{
	const uint32_t version = client->version->number;

	*call = (struct nfs_call){
		.rpc = { .version = version,
			 .procedure = version == 4 ? NFS4_COMPOUND :
						     procedure },
		.client = client,
		.ops = ops,
		.handle = handle,
		.op_count = procedure,
	};
}

void call_start(struct nfs_call *call)
{
	struct client *client = call->client;

	/* A lease renewal may have used up most of the time-out. */
	if (!call->is_internal && !client->callers++ && client->rpc.began > 0)
		rpc_restart_clock(&client->rpc);
	rpc_start(&client->rpc, &call->rpc);
}

bool call_retry(struct nfs_call *call)
{
	struct rpc *rpc = &call->client->rpc;
	const double time = now();
	double waited;

	if (call->put_off_since <= 0)
		call->put_off_since = time;
	waited = time - call->put_off_since;
	if (waited > PATIENCE * rpc->timeout)
		return false;
	rpc_defer(rpc, &call->rpc,
		  MIN(MAX(waited / 4, SHORTEST_PAUSE), LONGEST_PAUSE));
	return true;
}

void call_cancel(struct nfs_call *call, const struct error *error)
{
	call->client->rpc.error = *error;
	rpc_cancel(&call->client->rpc, &call->rpc);
}

static bool may_start(struct rpc *rpc)
{
	struct client *client = client_of_rpc(rpc);

	return !client->session.is_used || session_may_start(client);
}

static void offer(struct rpc_call *call, struct span *span, struct offer *offer)
{
	call_of(call)->ops->offer(call_of(call), span, offer);
}

static void put_arguments(struct rpc_call *rpc_call, struct coder *out)
{
	struct nfs_call *call = call_of(rpc_call);

	if (is_compound(call))
		session_put_prefix(call, out);
	else if (call->handle)
		put_bytes(out, call->handle->bytes, call->handle->len);
	call->ops->put(call, out);
}

static int read_status(struct nfs_call *call, struct coder *in)
{
	uint32_t word = call->rpc.procedure ? get32(in) : 0;
	int status = expect(in, word <= INT_MAX) ? (int)word : 0;

	if (is_compound(call))
		status = session_get_prefix(call, status, in);
	else
		call->may_have_run |= call->rpc.was_resent;
	return in->is_bad ? explain_malformed(&call->client->rpc.error,
					      call->client) :
			    status;
}

static void finish(struct rpc_call *rpc_call, struct rpc_reply *reply)
{
	struct nfs_call *call = call_of(rpc_call);
	struct client *client = call->client;
	int status = -client->rpc.error.number;

	if (reply && reply->is_refused) {
		rpc_start(&client->rpc, rpc_call);
		return;
	}
	if (reply)
		status = read_status(call, &reply->results);
	if ((status == NFS_LATER || status == NFS4_GRACE) && call_retry(call))
		return;
	session_abandon_slot(call);
	client->callers -= !call->is_internal;
	call->ops->finish(call, status, status < 0 ? NULL : reply);
}

static void disconnected(struct rpc *rpc)
{
	session_renew_soon(client_of_rpc(rpc));
}

const struct rpc_ops nfs_rpc_ops = { may_start, offer, put_arguments, finish,
				     disconnected };

static void put_exchange(struct nfs_call *call, struct coder *out)
{
	struct exchange *exchange = CONTAINER_OF(call, struct exchange, call);

	put_fixed(out, exchange->arguments, coder_used(&exchange->out));
}

static void finish_exchange(struct nfs_call *call, int status,
			    struct rpc_reply *reply)
{
	struct exchange *exchange = CONTAINER_OF(call, struct exchange, call);

	exchange->is_done = true;
	exchange->status = status;
	if (status < 0) {
		exchange->error = call->client->rpc.error;
	} else if (status) {
		exchange->status = explain_status(&exchange->error, status);
	} else {
		const size_t used = coder_used(&reply->results);

		memcpy(exchange->results, reply->bytes + used,
		       reply->len - used);
		coder_open(&exchange->in, exchange->results, reply->len - used,
			   XDR_DECODE);
	}
}

struct coder *exchange_begin(struct exchange *exchange, struct nfs *nfs,
			     uint32_t procedure,
			     const struct nfs_handle *handle)
{
	static const struct nfs_call_ops ops = { .put = put_exchange,
						 .finish = finish_exchange };

	call_init(&exchange->call, client_of(nfs), &ops, procedure, handle);
	exchange->is_done = false;
	/* The rest of a call's room is for what goes before the arguments. */
	coder_open(&exchange->out, exchange->arguments,
		   sizeof(exchange->arguments) - KIB, XDR_ENCODE);
	return &exchange->out;
}

static int conclude(struct exchange *exchange)
{
	static const struct error interrupted = { EINTR, "interrupted" };

	if (!exchange->is_done)
		call_cancel(&exchange->call, &interrupted);
	if (exchange->status)
		last_error = exchange->error;
	return exchange->status;
}

int exchange_run(struct exchange *exchange)
{
	struct loop *loop = &exchange->call.client->loop;
	int status;

	if (exchange->out.is_bad)
		return refuse(ENAMETOOLONG);
	loop_lock(loop);
	call_start(&exchange->call);
	loop_await(loop, &exchange->is_done);
	status = conclude(exchange);
	loop_unlock(loop);
	return status;
}

int exchange_run_briefly(struct exchange *exchange, double seconds)
{
	call_start(&exchange->call);
	loop_wait(&exchange->call.client->loop, &exchange->is_done,
		  now() + seconds);
	return conclude(exchange);
}

int exchange_end(struct exchange *exchange)
{
	return exchange->in.is_bad ?
		       explain_malformed(&last_error, exchange->call.client) :
		       0;
}
