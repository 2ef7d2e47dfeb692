/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "test/nfs_server.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "nfs/mount.h"

#define MAX_TRANSFER MIB
#define ENTRIES_PER_REPLY 3
#define NFS_INVAL 22
#define NFS_BADHANDLE 10001

struct segments {
	size_t count;
	struct fi_rma_iov at[LINK_MESSAGE_SIZE / 16];
};

struct call {
	uint32_t xid, procedure, position;
	struct segments reads, writes, reply;
	size_t written;
	struct coder in, out;
};

struct nfs_server nfsd;

struct node *nfsd_find(const char *path)
{
	for (size_t i = 0; i < nfsd.node_count; i++)
		if (!strcmp(nfsd.nodes[i].path, path))
			return &nfsd.nodes[i];
	return NULL;
}

static void extend(struct node *node, size_t size)
{
	if (size >= node->room) {
		char *bytes = allocate(1, node->room = 2 * size + 1);

		if (node->bytes)
			memcpy(bytes, node->bytes, node->size);
		free(node->bytes);
		node->bytes = bytes;
	}
	node->size = MAX(node->size, size);
}

struct node *nfsd_add(const char *path, enum nfs_type type, const void *bytes,
		      size_t len)
{
	struct node *old = nfsd_find(path),
		    *node = &nfsd.nodes[nfsd.node_count++];

	cr_assert_leq(nfsd.node_count, ARRAY_SIZE(nfsd.nodes));
	if (old)
		*old->path = '\0';
	*node = (struct node){ .type = type,
			       .mode = 0640,
			       .durable_size = len };
	snprintf(node->path, sizeof(node->path), "%s", path);
	extend(node, len);
	memcpy(node->bytes, bytes, len);
	return node;
}

bool nfsd_holds(const char *path, const void *bytes, size_t len)
{
	const struct node *node = nfsd_find(path);

	return node && node->size == len && node->durable_size == len &&
	       !node->dirty_to && !memcmp(node->bytes, bytes, len);
}

struct node *nfsd_draft(void)
{
	for (size_t i = 0; i < nfsd.node_count; i++)
		if (strstr(nfsd.nodes[i].path, ".rdmastor"))
			return &nfsd.nodes[i];
	return NULL;
}

static void lose_cache(void)
{
	for (size_t i = 0; i < nfsd.node_count; i++) {
		struct node *node = &nfsd.nodes[i];

		memset(node->bytes + node->dirty_from, 0,
		       node->dirty_to - node->dirty_from);
		node->dirty_from = node->dirty_to = 0;
		node->size = node->durable_size;
	}
	nfsd.verifier++;
}

/* As long as can be, and no damage to one word makes it another's. */
static struct nfs_handle handle_of(const struct node *node)
{
	struct nfs_handle handle = { .len = NFS_HANDLE_SIZE };

	memset(handle.bytes, (int)(node - nfsd.nodes) + 1, handle.len);
	return handle;
}

static struct node *get_node(struct coder *in)
{
	char bytes[NFS_HANDLE_SIZE];
	size_t len = get_bytes(in, bytes, sizeof(bytes));

	for (size_t i = 0; len == sizeof(bytes) && i < nfsd.node_count; i++)
		if (!memcmp(handle_of(&nfsd.nodes[i]).bytes, bytes, len))
			return &nfsd.nodes[i];
	return NULL;
}

static struct node *get_child(struct coder *in, const struct node *folder,
			      char path[PATH_MAX])
{
	int len = sprintf(path, "%s/", folder->path);

	get_text(in, path + len, PATH_MAX - (size_t)len);
	return nfsd_find(path);
}

static void put_zeros(struct coder *out, size_t count)
{
	while (count--)
		put32(out, 0);
}

static void put_attr(struct coder *out, const struct node *node)
{
	put32(out, node->type);
	put32(out, node->mode);
	put32(out, 1);
	put32(out, node->uid);
	put32(out, 0);
	put64(out, node->size);
	put_zeros(out, 10);
	put32(out, node->mtime);
	put_zeros(out, 3);
}

static void move(const struct segments *list, char *bytes, size_t len,
		 uint64_t access)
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

static size_t get_count(struct coder *in)
{
	size_t count = get32(in), most = nfsd.short_count;

	cr_assert(count <= MAX_TRANSFER || wire.tamper);
	if (most)
		most = 1 + pick(most);
	return most ? MIN(count, most) : count;
}

static void serve_read(struct call *call, struct node *node)
{
	size_t offset = get64(&call->in), count = get_count(&call->in);

	offset = MIN(offset, node->size);
	call->written = count = MIN(count, node->size - offset);
	move(&call->writes, node->bytes + offset, count, FI_REMOTE_WRITE);
	put32(&call->out, true);
	put_attr(&call->out, node);
	put32(&call->out, (uint32_t)count);
	put32(&call->out, offset + count == node->size);
	put32(&call->out, (uint32_t)count);
}

static void serve_write(struct call *call, struct node *node)
{
	size_t offset = get64(&call->in), count = get_count(&call->in);

	skip_words(&call->in, 2);
	extend(node, offset + count);
	move(&call->reads, node->bytes + offset, count, FI_REMOTE_READ);
	node->dirty_from = node->dirty_to ? MIN(node->dirty_from, offset) :
					    offset;
	node->dirty_to = MAX(node->dirty_to, offset + count);
	nfsd.bytes_written += count;
	put_zeros(&call->out, 2);
	put32(&call->out, (uint32_t)count);
	put32(&call->out, 0);
	put64(&call->out, nfsd.verifier);
}

static void make_durable(struct node *node)
{
	node->durable_size = node->size;
	node->dirty_from = node->dirty_to = 0;
}

static void set_attributes(struct coder *in, struct node *node)
{
	size_t size;

	if (get_bool(in))
		node->mode = get32(in);
	for (int i = 0; i < 2; i++)
		cr_assert(!get_bool(in), "the owner or the group is changed");
	if (!get_bool(in))
		return;
	size = get64(in);
	extend(node, size);
	memset(node->bytes + size, 0, node->size - size);
	node->size = size;
	make_durable(node);
}

static void create(struct coder *in, const char *path)
{
	struct node *node = nfsd_add(path, NFS_FILE, "", 0);

	get32(in);
	set_attributes(in, node);
	node->mode = (node->mode | nfsd.added_mode) & ~nfsd.denied_mode;
}

/* Every node counts as an entry of the export. */
static void serve_list(struct call *call)
{
	struct coder *out = &call->out;
	size_t at = get64(&call->in);

	at = at < nfsd.node_count ? MAX(at, 1) : 1;
	put_zeros(out, 3);
	for (int i = 0; i < ENTRIES_PER_REPLY && at < nfsd.node_count; i++) {
		const struct node *node = &nfsd.nodes[at++];

		put32(out, true);
		put64(out, at);
		put_text(out, node->path + strlen(EXPORT "/"));
		put64(out, at);
		put32(out, true);
		put_attr(out, node);
		put32(out, true);
		put_bytes(out, handle_of(node).bytes, NFS_HANDLE_SIZE);
	}
	put32(out, false);
	put32(out, at == nfsd.node_count && !nfsd.lists_in_circles);
}

static int serve_name(struct call *call, const struct node *folder)
{
	char path[PATH_MAX];
	struct node *node = get_child(&call->in, folder, path), *old;

	if (call->procedure == NFS_CREATE) {
		if (!node)
			create(&call->in, path);
		return node ? NFS_EXIST : 0;
	}
	if (!strcmp(path + strlen(folder->path), "/."))
		node = nfsd_find(folder->path);
	if (!node)
		return NFS_NOENT;
	if (call->procedure == NFS_LOOKUP) {
		put_bytes(&call->out, handle_of(node).bytes, NFS_HANDLE_SIZE);
		put32(&call->out, true);
		put_attr(&call->out, node);
	} else if (call->procedure == NFS_REMOVE) {
		*node->path = '\0';
	} else {
		cr_assert_eq(call->procedure, NFS_RENAME);
		cr_assert_eq(get_node(&call->in), folder);
		old = get_child(&call->in, folder, path);
		if (old)
			*old->path = '\0';
		memcpy(node->path, path, sizeof(node->path));
	}
	return 0;
}

/* The results stop where the client stops reading. */
static int serve_procedure(struct call *call)
{
	struct node *node = get_node(&call->in);
	struct coder *out = &call->out;

	if (!node)
		return NFS_BADHANDLE;
	switch (call->procedure) {
	case NFS_GETATTR:
		put_attr(out, node);
		return 0;
	case NFS_SETATTR:
		set_attributes(&call->in, node);
		return 0;
	case NFS_ACCESS:
		put32(out, false);
		put32(out, node->mode & S_IWUSR ? get32(&call->in) : 0);
		return 0;
	case NFS_READLINK:
		if (node->type != NFS_SYMLINK)
			return NFS_INVAL;
		put32(out, false);
		put_bytes(out, node->bytes, node->size);
		return 0;
	case NFS_READ:
		if (node->type != NFS_FILE)
			return NFS_INVAL;
		serve_read(call, node);
		return 0;
	case NFS_WRITE:
		serve_write(call, node);
		return 0;
	case NFS_READDIRPLUS:
		serve_list(call);
		return 0;
	case NFS_FSINFO:
		put32(out, false);
		for (int i = 0; i < 4; i++)
			put32(out, MAX_TRANSFER);
		return 0;
	case NFS_COMMIT:
		make_durable(node);
		put_zeros(out, 2);
		put64(out, nfsd.verifier);
		return 0;
	default:
		return node->type == NFS_DIRECTORY ? serve_name(call, node) :
						     NFS_NOTDIR;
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

	call->xid = get32(in);
	skip_words(in, 3);
	while (get_bool(in)) {
		call->position = get32(in);
		get_segment(in, &call->reads);
	}
	while (get_bool(in))
		get_chunk(in, &call->writes);
	if (get_bool(in))
		get_chunk(in, &call->reply);
	call->position += (uint32_t)coder_used(in);

	cr_assert_eq(get32(in), call->xid);
	skip_words(in, 4);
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
	const bool is_long = call->procedure == NFS_READDIRPLUS;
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

static int serve(struct exchange *exchange)
{
	const size_t len = exchange->request.len;
	uint32_t body[RPC_LONG_REPLY_SIZE / 4] = { 0 };
	struct call call = { 0 };
	int effect, status;

	cr_assert_leq(len, MAX(nfsd.inline_limit, KIB), "a call of %zu", len);
	nfsd.longest_call = MAX(nfsd.longest_call, len);
	coder_open(&call.in, exchange->request.words, len, XDR_DECODE);
	get_call(&call);
	cr_assert(!call.reads.count || call.position == len);
	exchange->grant = MAX(nfsd.grant, 1);
	if (nfsd.max_segments &&
	    call.reads.count + call.writes.count > nfsd.max_segments) {
		refuse_chunk(&call, &exchange->reply);
		return 0;
	}
	status = effect = consult_script(call.procedure);
	if (nfsd.prepare)
		nfsd.prepare();
	if (effect == RESTART || effect == FORGET)
		lose_cache();

	/* The XID, REPLY, four zeros for acceptance, and the status. */
	coder_open(&call.out, body, sizeof(body), XDR_ENCODE);
	put32(&call.out, call.xid);
	put32(&call.out, REPLY);
	put_zeros(&call.out, 5);
	if (is_carried_out(effect))
		status = serve_procedure(&call);
	body[6] = htonl((uint32_t)status);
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

int mount_export(const struct nfs *nfs, const char *path, bool may_be_above,
		 struct nfs_handle *root, size_t *export_len)
{
	if (may_be_above && !strcmp(path, "/"))
		return ABOVE_EXPORTS;
	*root = handle_of(nfsd.nodes);
	*export_len = strlen(EXPORT);
	return strncmp(path, EXPORT, *export_len) ? fail("no such export") : 0;
}

void nfsd_reset(uint64_t seed)
{
	static const struct server server = { greet, serve };

	wire_reset(&server, seed);
	while (nfsd.node_count)
		free(nfsd.nodes[--nfsd.node_count].bytes);
	nfsd = (struct nfs_server){ .inline_limit = 4 * KIB,
				    .grant = MAX_DEPTH };
	nfsd_add(EXPORT, NFS_DIRECTORY, "", 0);
}
