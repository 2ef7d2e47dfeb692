/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The procedures of NFS 4.1 and 4.2. Each is a COMPOUND, to which session.c has
 * added SEQUENCE and the first PUTFH.
 */
#include "lib/nfs/client.h"

#define CREATE_GUARDED 1
/* For a server that names no limit. */
#define USUAL_MAX_TRANSFER (64 * KIB)

static const struct stateid anonymous;

static void put_getattr(struct coder *out, uint64_t mask)
{
	put32(out, OP_GETATTR);
	put_mask(out, mask);
}

static int read_attributes(struct nfs *nfs, const struct nfs_handle *handle,
			   uint64_t mask, struct attributes *attributes)
{
	struct exchange exchange;
	int err;

	put_getattr(exchange_begin(&exchange, nfs, 1, handle), mask);
	err = exchange_run(&exchange);
	if (err)
		return err;
	get_op(&exchange.in, OP_GETATTR);
	get_attributes(&exchange.in, attributes);
	return exchange_end(&exchange);
}

/* The result of a last GETATTR. An empty handle would be taken for the root. */
static int get_node(struct exchange *exchange, struct nfs_node *node)
{
	struct attributes attributes;

	get_op(&exchange->in, OP_GETATTR);
	get_attributes(&exchange->in, &attributes);
	expect(&exchange->in, attributes.node.handle.len);
	*node = attributes.node;
	return exchange_end(exchange);
}

/* For one that must not be carried out twice. */
static struct coder *begin_change(struct exchange *exchange, struct nfs *nfs,
				  uint32_t op_count,
				  const struct nfs_handle *handle)
{
	struct coder *out = exchange_begin(exchange, nfs, op_count, handle);

	exchange->call.is_cached = true;
	return out;
}

int nfs4_start(struct nfs *nfs)
{
	const struct nfs_handle root = { 0 };
	struct attributes attributes;
	int err;

	session_open(client_of(nfs));
	err = read_attributes(nfs, &root, FATTR(LEASE_TIME), &attributes);
	if (err > 0)
		return set_last_error(
			err,
			"cannot read the NFS 4 root of %s: %s; something must be exported to this host",
			client_of(nfs)->fabric.name, last_error.text);
	if (!err)
		session_keep_lease(client_of(nfs), attributes.lease_seconds);
	return err;
}

static int nfs4_getattr(struct nfs *nfs, struct nfs_node *node)
{
	struct attributes attributes;
	int err = read_attributes(nfs, &node->handle, NODE_ATTRIBUTES,
				  &attributes);

	if (!err)
		node->attr = attributes.node.attr;
	return err;
}

static int nfs4_setattr(struct nfs *nfs, const struct nfs_handle *handle,
			const struct nfs_attr *attr, unsigned int settings)
{
	struct exchange exchange;
	struct coder *out = begin_change(&exchange, nfs, 1, handle);

	put32(out, OP_SETATTR);
	put_stateid(out, &anonymous);
	put_attributes(out, attr, settings);
	return exchange_run(&exchange);
}

static int nfs4_lookup(struct nfs *nfs, struct nfs_name name,
		       struct nfs_node *node)
{
	struct exchange exchange;
	struct coder *out = exchange_begin(&exchange, nfs, 2, name.folder);
	int err;

	put32(out, OP_LOOKUP);
	put_text(out, name.text);
	put_getattr(out, NODE_ATTRIBUTES);
	err = exchange_run(&exchange);
	if (err)
		return err;
	get_op(&exchange.in, OP_LOOKUP);
	return get_node(&exchange, node);
}

static int nfs4_access(struct nfs *nfs, const struct nfs_handle *handle,
		       unsigned int access)
{
	struct exchange exchange;
	struct coder *out = exchange_begin(&exchange, nfs, 1, handle);
	uint32_t checked;
	int err;

	put32(out, OP_ACCESS);
	put32(out, access);
	err = exchange_run(&exchange);
	if (err)
		return err;
	get_op(&exchange.in, OP_ACCESS);
	checked = get32(&exchange.in);
	return check_granted(&exchange, access & checked, get32(&exchange.in));
}

static int nfs4_readlink(struct nfs *nfs, const struct nfs_handle *link,
			 char text[PATH_MAX])
{
	struct exchange exchange;
	int err;

	put32(exchange_begin(&exchange, nfs, 1, link), OP_READLINK);
	exchange.call.rpc.kind = REPLY_CHUNK;
	err = exchange_run(&exchange);
	if (err)
		return err;
	get_op(&exchange.in, OP_READLINK);
	get_text(&exchange.in, text, PATH_MAX);
	return exchange_end(&exchange);
}

static void put_mode(struct coder *out, uint32_t mode)
{
	put_attributes(out, &(struct nfs_attr){ .rights.mode = mode },
		       NFS_SET_MODE);
}

/* A link if there is a @text, and else a folder. */
static int make_node(struct nfs *nfs, struct nfs_name name, const char *text,
		     uint32_t mode, struct nfs_node *node)
{
	struct exchange exchange;
	struct coder *out = begin_change(&exchange, nfs, 2, name.folder);
	int err;

	put32(out, OP_CREATE);
	put32(out, text ? NFS_SYMLINK : NFS_DIRECTORY);
	if (text)
		put_text(out, text);
	put_text(out, name.text);
	put_mode(out, mode);
	put_getattr(out, NODE_ATTRIBUTES);
	err = exchange_run(&exchange);
	if (err)
		return text ? err : doubt_existence(&exchange, err);
	get_op(&exchange.in, OP_CREATE);
	/* How the folder has changed, and what was set. */
	skip_words(&exchange.in, 5);
	skip_mask(&exchange.in);
	return get_node(&exchange, node);
}

static int nfs4_mkdir(struct nfs *nfs, struct nfs_name name, uint32_t mode,
		      struct nfs_node *node)
{
	return make_node(nfs, name, NULL, mode, node);
}

static int nfs4_symlink(struct nfs *nfs, struct nfs_name name, const char *text,
			struct nfs_node *node)
{
	return make_node(nfs, name, text, ACCESSPERMS, node);
}

static int nfs4_link(struct nfs *nfs, struct nfs_name name,
		     const struct nfs_handle *file)
{
	struct exchange exchange;
	struct coder *out = begin_change(&exchange, nfs, 3, file);

	put32(out, OP_SAVEFH);
	put_fh(out, name.folder);
	put32(out, OP_LINK);
	put_text(out, name.text);
	return exchange_run(&exchange);
}

static int nfs4_remove(struct nfs *nfs, struct nfs_name name, bool is_folder)
{
	struct exchange exchange;
	struct coder *out = begin_change(&exchange, nfs, 1, name.folder);

	put32(out, OP_REMOVE);
	put_text(out, name.text);
	return run_remove(&exchange);
}

static int nfs4_rename(struct nfs *nfs, struct nfs_name from, const char *to,
		       const struct nfs_handle *file)
{
	struct exchange exchange;
	struct coder *out = begin_change(&exchange, nfs, 2, from.folder);

	put32(out, OP_SAVEFH);
	put32(out, OP_RENAME);
	put_text(out, from.text);
	put_text(out, to);
	return run_rename(&exchange, (struct nfs_name){ from.folder, to },
			  file);
}

static int nfs4_seek(struct nfs *nfs, const struct nfs_handle *file,
		     uint64_t *offset, bool to_hole)
{
	struct exchange exchange;
	struct coder *out = exchange_begin(&exchange, nfs, 1, file);
	const uint64_t from = *offset;
	bool is_at_end;
	int err;

	if (!session_has_version42(client_of(nfs)))
		return refuse(EOPNOTSUPP);
	put32(out, OP_SEEK);
	put_stateid(out, &anonymous);
	put64(out, from);
	put32(out, to_hole);
	err = exchange_run(&exchange);
	if (err)
		return err;
	get_op(&exchange.in, OP_SEEK);
	is_at_end = get_bool(&exchange.in);
	*offset = get64(&exchange.in);
	if (is_at_end && !to_hole && !exchange.in.is_bad)
		return refuse(ENXIO);
	expect(&exchange.in, *offset >= from);
	return exchange_end(&exchange);
}

static int nfs4_list_more(struct nfs *nfs, const struct nfs_handle *folder,
			  struct listing_cursor *cursor)
{
	struct exchange exchange;
	struct coder *out = exchange_begin(&exchange, nfs, 1, folder);
	struct coder *in = &exchange.in;
	char name[NFS_LONGEST_NAME + 1];
	struct attributes attributes;
	int err;

	put32(out, OP_READDIR);
	put64(out, cursor->cookie);
	put64(out, cursor->verifier);
	put32(out, NFS_LISTING_SIZE);
	put32(out, NFS_LISTING_SIZE);
	/* With the second, an entry that cannot be read does not fail them all.
	 */
	put_mask(out, NODE_ATTRIBUTES | FATTR(RDATTR_ERROR));
	exchange.call.rpc.kind = REPLY_CHUNK;
	err = exchange_run(&exchange);
	if (err)
		return err;
	get_op(in, OP_READDIR);
	cursor->verifier = get64(in);
	while (!err && get_bool(in)) {
		cursor->cookie = get64(in);
		get_text(in, name, sizeof(name));
		get_attributes(in, &attributes);
		err = visit_entry(&exchange, cursor, name, &attributes.node);
	}
	cursor->has_ended = get_bool(in);
	return err ? err : exchange_end(&exchange);
}

static int nfs4_limits(struct nfs *nfs, const struct nfs_handle *file,
		       struct io_limits *limits)
{
	struct attributes said;
	uint64_t most;
	int err = read_attributes(nfs, file, FATTR(MAXREAD) | FATTR(MAXWRITE),
				  &said);

	if (err)
		return err;
	most = session_max_transfer(client_of(nfs));
	limits->max_read =
		MIN(said.max_read ? said.max_read : USUAL_MAX_TRANSFER, most);
	limits->max_write =
		MIN(said.max_write ? said.max_write : USUAL_MAX_TRANSFER, most);
	return 0;
}

static int nfs4_open(struct nfs *nfs, struct open_file *file)
{
	struct exchange exchange;
	struct coder *out = begin_change(&exchange, nfs, 1, &file->handle);
	int err;

	put_open(out, file->owner, file->access);
	put32(out, false);
	put32(out, CLAIM_FH);
	err = exchange_run(&exchange);
	if (err)
		return err;
	get_open(&exchange.in, &file->stateid);
	err = exchange_end(&exchange);
	if (!err)
		session_add_file(client_of(nfs), file);
	return err;
}

static int nfs4_create(struct nfs *nfs, struct nfs_name name, uint32_t mode,
		       struct nfs_node *node, struct open_file *file)
{
	struct exchange exchange;
	struct coder *out = begin_change(&exchange, nfs, 2, name.folder);
	int err;

	put_open(out, file->owner, file->access);
	put32(out, true);
	put32(out, CREATE_GUARDED);
	put_mode(out, mode);
	put32(out, CLAIM_NULL);
	put_text(out, name.text);
	put_getattr(out, NODE_ATTRIBUTES);
	err = exchange_run(&exchange);
	if (err)
		return err;
	get_open(&exchange.in, &file->stateid);
	err = get_node(&exchange, node);
	file->handle = node->handle;
	if (!err)
		session_add_file(client_of(nfs), file);
	return err;
}

/* What is not closed here goes with the client's record, or its lease. */
static void nfs4_close(struct nfs *nfs, struct open_file *file)
{
	struct exchange exchange;
	struct coder *out = exchange_begin(&exchange, nfs, 1, &file->handle);

	if (!session_remove_file(client_of(nfs), file))
		return;
	put32(out, OP_CLOSE);
	put32(out, 0);
	put_stateid(out, &file->stateid);
	exchange.call.ignores_lost_state = true;
	exchange_run_briefly(&exchange, SESSION_PARTING_SECONDS);
}

/* DEALLOCATE has no verifier, and need not be durable, so a COMMIT follows. */
static const enum nfs4_op io_ops[] = { [RDMASTOR_READ] = OP_READ,
				       [RDMASTOR_WRITE] = OP_WRITE,
				       [RDMASTOR_FLUSH] = OP_COMMIT,
				       [RDMASTOR_DISCARD] = OP_DEALLOCATE };

static void nfs4_put_io(struct coder *out, const struct part *part,
			uint64_t len, const struct open_file *file)
{
	put32(out, io_ops[part->op]);
	if (part->op != RDMASTOR_FLUSH)
		put_stateid(out, &file->stateid);
	/* A COMMIT's zeros stand for the whole file. */
	put64(out, part->offset);
	if (part->op == RDMASTOR_WRITE)
		put32(out, part->is_stable ? NFS_FILE_SYNC : NFS_UNSTABLE);
	if (part->op == RDMASTOR_DISCARD) {
		put64(out, len);
		put32(out, OP_COMMIT);
		put64(out, part->offset);
	}
	put32(out, (uint32_t)len);
}

static void nfs4_get_io(struct coder *in, enum rdmastor_op op,
			struct io_results *results)
{
	get_op(in, io_ops[op]);
	if (op == RDMASTOR_DISCARD)
		get_op(in, OP_COMMIT);
	if (op == RDMASTOR_READ)
		results->is_at_end = get_bool(in);
	if (op == RDMASTOR_READ || op == RDMASTOR_WRITE)
		results->count = get32(in);
	if (op == RDMASTOR_WRITE)
		results->stability = get32(in);
	if (op != RDMASTOR_READ)
		results->verifier = get64(in);
}

const struct nfs_version nfs4 = {
	.ops = { nfs4_getattr, nfs4_setattr, nfs4_lookup, nfs4_access,
		 nfs4_readlink, nfs4_mkdir, nfs4_symlink, nfs4_link,
		 nfs4_remove, nfs4_rename, nfs4_seek },
	.number = 4,
	.list_more = nfs4_list_more,
	.limits = nfs4_limits,
	.open = nfs4_open,
	.create = nfs4_create,
	.close = nfs4_close,
	.procedures = { [RDMASTOR_READ] = 1,
			[RDMASTOR_WRITE] = 1,
			[RDMASTOR_FLUSH] = 1,
			[RDMASTOR_DISCARD] = 2 },
	/* The COMPOUND's head, SEQUENCE, PUTFH, and WRITE or READ. */
	.longest_arguments = 12 + 36 + 8 + NFS_HANDLE_SIZE + 36,
	.longest_results = 12 + 44 + 8 + 24,
	.put_io = nfs4_put_io,
	.get_io = nfs4_get_io,
};
