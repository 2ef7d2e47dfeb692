/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The fake server's RPC-over-RDMA, and its MOUNT service. */
#include "test/nfs_server.h"

#include <stdlib.h>

#include "lib/nfs/mount.h"
#include "test/nfs_served.h"

struct nfs_server nfsd;

void move(const struct segments *list, char *bytes, size_t len, uint64_t access)
{
	for (size_t i = 0; len; i++) {
		struct fi_rma_iov range = list->at[i];

		cr_assert_lt(i, list->count, "the chunk is too small");
		range.len = MIN(range.len, len);
		if (access == FI_REMOTE_WRITE)
			memcpy(reach(&range, access), bytes, range.len);
		else
			memcpy(bytes, reach(&range, access), range.len);
		bytes += range.len;
		len -= range.len;
	}
}

static void get_segment(struct coder *in, struct segments *list)
{
	struct fi_rma_iov *segment = &list->at[list->count++];

	segment->key = get32(in);
	segment->len = get32(in);
	segment->addr = get64(in);
}

static void get_chunk(struct coder *in, struct segments *list)
{
	for (size_t count = get32(in); count; count--)
		get_segment(in, list);
}

static void get_call(struct call *call)
{
	struct coder *in = &call->in;
	char auth[MAX_AUTH_BYTES];
	bool is_long;

	call->xid = get32(in);
	skip_words(in, 2);
	is_long = get32(in);
	while (get_bool(in)) {
		call->position = get32(in);
		get_segment(in, &call->reads);
	}
	while (get_bool(in))
		get_chunk(in, &call->writes);
	if (get_bool(in))
		get_chunk(in, &call->reply);
	call->position += (uint32_t)coder_used(in);
	if (is_long) {
		static uint32_t words[RPC_LONGEST_CALL / 4];

		cr_assert(call->reads.count == 1 &&
			  call->position == coder_used(in));
		move(&call->reads, (char *)words, call->reads.at->len,
		     FI_REMOTE_READ);
		coder_open(in, words, call->reads.at->len, XDR_DECODE);
		call->reads.count = 0;
	}

	cr_assert_eq(get32(in), call->xid);
	skip_words(in, 3);
	call->version = get32(in);
	call->procedure = get32(in);
	for (int i = 0; i < 2; i++) {
		get32(in);
		get_bytes(in, auth, sizeof(auth));
	}
}

static void put_chunk(struct coder *out, const struct segments *list,
		      size_t written)
{
	put32(out, true);
	put32(out, (uint32_t)list->count);
	for (size_t i = 0; i < list->count; i++) {
		size_t len = MIN(list->at[i].len, written);

		put32(out, (uint32_t)list->at[i].key);
		put32(out, (uint32_t)len);
		put64(out, list->at[i].addr);
		written -= len;
	}
}

static void put_reply(struct call *call, char *body, size_t len,
		      struct message *reply)
{
	const bool is_long = call->reply.count &&
			     (wire.operation == NFS_READDIRPLUS ||
			      len > KIB / 2);
	struct coder out;

	coder_open(&out, reply->words, sizeof(reply->words), XDR_ENCODE);
	put32(&out, call->xid);
	put32(&out, 1);
	put32(&out, nfsd.grant);
	put32(&out, is_long);
	put32(&out, false);
	if (call->writes.count)
		put_chunk(&out, &call->writes, call->written);
	put32(&out, false);
	if (is_long) {
		if (wire.tamper)
			wire.tamper(body, &len);
		move(&call->reply, body, len, FI_REMOTE_WRITE);
		put_chunk(&out, &call->reply, len);
	} else {
		put32(&out, false);
		expect(&out, xdr_opaque(&out.xdr, body, (u_int)len));
	}
	reply->len = coder_used(&out);
	cr_assert(!out.is_bad && reply->len <= MAX(nfsd.inline_limit, KIB),
		  "the reply does not fit beside its chunk list");
}

static void refuse_chunk(const struct call *call, struct message *reply)
{
	/* The version, the grant, RDMA_ERROR and ERR_CHUNK. */
	const uint32_t words[] = { call->xid, 1, nfsd.grant, 4, 2 };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		reply->words[i] = htonl(words[i]);
	reply->len = sizeof(words);
}

int begin_operation(unsigned int operation)
{
	const int effect = consult_script(operation);

	if (nfsd.prepare)
		nfsd.prepare();
	if (effect == RESTART)
		nfsd_restart();
	else if (effect == FORGET)
		lose_cache();
	return effect;
}

/* Returns the script's effect. */
static int serve_call(struct call *call)
{
	struct coder *out = &call->out;
	const bool is_served = nfsd.versions &
			       (call->version == 3 ? NFS_V3 : NFS_V4);

	/* Acceptance, and an empty verifier. */
	put32(out, call->xid);
	put32(out, REPLY);
	put_zeros(out, 3);
	put32(out, is_served ? SUCCESS : PROG_MISMATCH);
	if (!is_served)
		put_zeros(out, 2);
	if (!is_served || !call->procedure)
		return consult_script(NFS_NULL);
	return call->version == 3 ? serve_version3(call) : serve_version4(call);
}

/* Any key of a call may be chosen, once the client has set the flag. */
static void invalidate_keys(const struct call *call)
{
	const struct segments *lists[] = { &call->reads, &call->writes,
					   &call->reply };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		if (lists[i]->count)
			invalidate(lists[i]->at->key);
}

static int serve(struct round_trip *exchange)
{
	const size_t len = exchange->request.len;
	uint32_t body[RPC_LONG_REPLY_SIZE / 4] = { 0 };
	struct call call = { 0 };
	int effect;

	cr_assert_leq(len, MAX(nfsd.inline_limit, KIB), "a call of %zu", len);
	nfsd.longest_call = MAX(nfsd.longest_call, len);
	coder_open(&call.in, exchange->request.words, len, XDR_DECODE);
	get_call(&call);
	cr_assert(!call.reads.count || call.position == len);
	if (exchange->greeting.bytes[5] & 1) {
		/* Trying that on a domain's key breaks the link. */
		if (wire.refuses_link_keys && call.writes.count)
			return LOSE_REQUEST;
		invalidate_keys(&call);
	}
	exchange->grant = MAX(nfsd.grant, 1);
	if (nfsd.max_segments &&
	    call.reads.count + call.writes.count > nfsd.max_segments) {
		refuse_chunk(&call, &exchange->reply);
		return 0;
	}
	coder_open(&call.out, body, sizeof(body), XDR_ENCODE);
	call.results = body;
	effect = serve_call(&call);
	cr_assert(!call.in.is_bad && !call.out.is_bad);
	put_reply(&call, (char *)body, coder_used(&call.out), &exchange->reply);
	exchange->grant = MAX(nfsd.grant, 1);
	return effect;
}

static void greet(struct greeting *answer)
{
	const uint8_t size = (uint8_t)(nfsd.inline_limit / KIB - 1);

	if (nfsd.inline_limit)
		*answer = (struct greeting){ { 0xf6, 0xab, 0x0e, 0x18, 1, 0,
					       size, size } };
}

int mount_export(const struct client *client, const char *path,
		 bool may_be_above, struct nfs_handle *root, size_t *export_len)
{
	nfsd.mounts++;
	if (nfsd.has_no_mount)
		return set_last_error(ECONNREFUSED, "no mount service");
	if (may_be_above && !strcmp(path, "/"))
		return ABOVE_EXPORTS;
	*root = handle_of(nfsd.nodes);
	*export_len = strlen(EXPORT);
	return strncmp(path, EXPORT, *export_len) ?
		       set_last_error(ENOENT, "no such export") :
		       0;
}

void nfsd_restart(void)
{
	lose_cache();
	lose_state(true);
	wire_break();
}

void nfsd_reset(uint64_t seed)
{
	static const struct server server = { greet, serve };

	wire_reset(&server, seed);
	while (nfsd.node_count)
		free(nfsd.nodes[--nfsd.node_count].bytes);
	memset(&nfsd, 0, offsetof(struct nfs_server, nodes));
	nfsd.inline_limit = 4 * KIB;
	nfsd.grant = nfsd.slots = MAX_DEPTH;
	lose_state(false);
	nfsd_add(EXPORT, NFS_DIRECTORY, "", 0);
	/* As with Linux, the way down to an export is read-only. */
	nfsd_add("/", NFS_DIRECTORY, "", 0)->mode = 0555;
}
