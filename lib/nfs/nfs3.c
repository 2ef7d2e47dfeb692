/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The procedures of NFS version 3 (RFC 1813). */
#include "lib/nfs/client.h"

#define LONGEST_HANDLE 64
#define CREATE_GUARDED 1
#define SET_TO_CLIENT_TIME 2

enum {
	GETATTR = 1,
	SETATTR = 2,
	LOOKUP = 3,
	ACCESS = 4,
	READLINK = 5,
	READ = 6,
	WRITE = 7,
	CREATE = 8,
	MKDIR = 9,
	SYMLINK = 10,
	REMOVE = 12,
	RMDIR = 13,
	RENAME = 14,
	LINK = 15,
	READDIRPLUS = 17,
	FSINFO = 19,
	COMMIT = 21,
};

static struct timespec get_time(struct coder *in)
{
	const uint32_t seconds = get32(in), nanoseconds = get32(in);

	return (struct timespec){ seconds, MIN(nanoseconds, 999999999) };
}

static void get_attr(struct coder *in, struct nfs_attr *attr)
{
	uint32_t type = get32(in);

	attr->type = type <= NFS_FIFO ? type : NFS_UNKNOWN_TYPE;
	attr->rights.mode = get32(in) & 07777;
	attr->links = get32(in);
	attr->rights.uid = get32(in);
	attr->rights.gid = get32(in);
	attr->size = get64(in);
	expect(in, attr->size <= INT64_MAX);
	attr->used = get64(in);
	/* A device's numbers. */
	get64(in);
	attr->fsid = get64(in);
	attr->fileid = get64(in);
	attr->atime = get_time(in);
	attr->mtime = get_time(in);
	get_time(in);
}

static bool get_optional_attr(struct coder *in, struct nfs_attr *attr)
{
	bool follows = get_bool(in);

	*attr = (struct nfs_attr){ 0 };
	if (follows)
		get_attr(in, attr);
	return follows;
}

static void skip_attr(struct coder *in)
{
	if (get_bool(in))
		skip_words(in, 21);
}

/* The size and two times from before the call, and all attributes after it. */
static void skip_change(struct coder *in)
{
	if (get_bool(in))
		skip_words(in, 6);
	skip_attr(in);
}

static void get_handle(struct coder *in, struct nfs_handle *handle)
{
	handle->len = get_bytes(in, handle->bytes, LONGEST_HANDLE);
}

static bool get_optional_handle(struct coder *in, struct nfs_handle *handle)
{
	handle->len = 0;
	if (get_bool(in))
		get_handle(in, handle);
	return handle->len;
}

static void put_optional(struct coder *out, bool is_set, uint32_t value)
{
	put32(out, is_set);
	if (is_set)
		put32(out, value);
}

/* Its seconds have no sign, and 32 bits. */
static void put_time(struct coder *out, bool is_set, struct timespec time)
{
	put32(out, is_set ? SET_TO_CLIENT_TIME : 0);
	if (!is_set)
		return;
	put32(out, (uint32_t)MIN(MAX(time.tv_sec, 0), UINT32_MAX));
	put32(out, (uint32_t)time.tv_nsec);
}

static void put_settings(struct coder *out, const struct nfs_attr *attr,
			 unsigned int settings)
{
	put_optional(out, settings & NFS_SET_MODE, attr->rights.mode);
	put_optional(out, settings & NFS_SET_UID, attr->rights.uid);
	put_optional(out, settings & NFS_SET_GID, attr->rights.gid);
	put32(out, !!(settings & NFS_SET_SIZE));
	if (settings & NFS_SET_SIZE)
		put64(out, attr->size);
	put_time(out, settings & NFS_SET_TIMES, attr->atime);
	put_time(out, settings & NFS_SET_TIMES, attr->mtime);
}

static void put_mode(struct coder *out, uint32_t mode)
{
	put_settings(out, &(struct nfs_attr){ .rights.mode = mode },
		     NFS_SET_MODE);
}

static struct coder *begin_with_name(struct exchange *exchange, struct nfs *nfs,
				     uint32_t procedure, struct nfs_name name)
{
	struct coder *out = exchange_begin(exchange, nfs, procedure,
					   name.folder);

	put_text(out, name.text);
	return out;
}

static int nfs3_getattr(struct nfs *nfs, struct nfs_node *node)
{
	struct exchange exchange;
	int err;

	exchange_begin(&exchange, nfs, GETATTR, &node->handle);
	err = exchange_run(&exchange);
	if (err)
		return err;
	get_attr(&exchange.in, &node->attr);
	return exchange_end(&exchange);
}

static int nfs3_setattr(struct nfs *nfs, const struct nfs_handle *handle,
			const struct nfs_attr *attr, unsigned int settings)
{
	struct exchange exchange;
	struct coder *out = exchange_begin(&exchange, nfs, SETATTR, handle);

	put_settings(out, attr, settings);
	/* No guard. */
	put32(out, false);
	return exchange_run(&exchange);
}

static int nfs3_lookup(struct nfs *nfs, struct nfs_name name,
		       struct nfs_node *node)
{
	struct exchange exchange;
	int err;

	begin_with_name(&exchange, nfs, LOOKUP, name);
	err = exchange_run(&exchange);
	if (err)
		return err;
	get_handle(&exchange.in, &node->handle);
	if (get_optional_attr(&exchange.in, &node->attr) || exchange.in.is_bad)
		return exchange_end(&exchange);
	return nfs3_getattr(nfs, node);
}

static int nfs3_access(struct nfs *nfs, const struct nfs_handle *handle,
		       unsigned int access)
{
	struct exchange exchange;
	int err;

	put32(exchange_begin(&exchange, nfs, ACCESS, handle), access);
	err = exchange_run(&exchange);
	if (err)
		return err;
	skip_attr(&exchange.in);
	return check_granted(&exchange, access, get32(&exchange.in));
}

static int nfs3_readlink(struct nfs *nfs, const struct nfs_handle *link,
			 char text[PATH_MAX])
{
	struct exchange exchange;
	int err;

	exchange_begin(&exchange, nfs, READLINK, link);
	exchange.call.rpc.kind = REPLY_CHUNK;
	err = exchange_run(&exchange);
	if (err)
		return err;
	skip_attr(&exchange.in);
	get_text(&exchange.in, text, PATH_MAX);
	return exchange_end(&exchange);
}

/* The reply need not have the handle, or the attributes. */
static int make_node(struct exchange *exchange, struct nfs_name name,
		     struct nfs_node *node)
{
	struct coder *in = &exchange->in;
	int err = exchange_run(exchange);

	if (err)
		return err;
	if ((get_optional_handle(in, &node->handle) &&
	     get_optional_attr(in, &node->attr)) ||
	    in->is_bad)
		return exchange_end(exchange);
	return nfs3_lookup(&exchange->call.client->nfs, name, node);
}

static int nfs3_create(struct nfs *nfs, struct nfs_name name, uint32_t mode,
		       struct nfs_node *node, struct open_file *file)
{
	struct exchange exchange;
	struct coder *out = begin_with_name(&exchange, nfs, CREATE, name);
	int err;

	put32(out, CREATE_GUARDED);
	put_mode(out, mode);
	err = make_node(&exchange, name, node);
	if (!err)
		file->handle = node->handle;
	return err;
}

static int nfs3_mkdir(struct nfs *nfs, struct nfs_name name, uint32_t mode,
		      struct nfs_node *node)
{
	struct exchange exchange;

	put_mode(begin_with_name(&exchange, nfs, MKDIR, name), mode);
	return doubt_existence(&exchange, make_node(&exchange, name, node));
}

static int nfs3_symlink(struct nfs *nfs, struct nfs_name name, const char *text,
			struct nfs_node *node)
{
	struct exchange exchange;
	struct coder *out = begin_with_name(&exchange, nfs, SYMLINK, name);

	put_mode(out, ACCESSPERMS);
	put_text(out, text);
	return make_node(&exchange, name, node);
}

static void put_name(struct coder *out, struct nfs_name name)
{
	put_bytes(out, name.folder->bytes, name.folder->len);
	put_text(out, name.text);
}

static int nfs3_link(struct nfs *nfs, struct nfs_name name,
		     const struct nfs_handle *file)
{
	struct exchange exchange;

	put_name(exchange_begin(&exchange, nfs, LINK, file), name);
	return exchange_run(&exchange);
}

static int nfs3_remove(struct nfs *nfs, struct nfs_name name, bool is_folder)
{
	struct exchange exchange;

	begin_with_name(&exchange, nfs, is_folder ? RMDIR : REMOVE, name);
	return run_remove(&exchange);
}

static int nfs3_rename(struct nfs *nfs, struct nfs_name from, const char *to,
		       const struct nfs_handle *file)
{
	const struct nfs_name name = { from.folder, to };
	struct exchange exchange;

	put_name(begin_with_name(&exchange, nfs, RENAME, from), name);
	return run_rename(&exchange, name, file);
}

static int nfs3_seek(struct nfs *nfs, const struct nfs_handle *file,
		     uint64_t *offset, bool to_hole)
{
	return refuse(EOPNOTSUPP);
}

static int nfs3_list_more(struct nfs *nfs, const struct nfs_handle *folder,
			  struct listing_cursor *cursor)
{
	struct exchange exchange;
	struct coder *out = exchange_begin(&exchange, nfs, READDIRPLUS, folder);
	struct coder *in = &exchange.in;
	char name[NFS_LONGEST_NAME + 1];
	struct nfs_node node;
	int err;

	put64(out, cursor->cookie);
	put64(out, cursor->verifier);
	put32(out, NFS_LISTING_SIZE);
	put32(out, NFS_LISTING_SIZE);
	exchange.call.rpc.kind = REPLY_CHUNK;
	err = exchange_run(&exchange);
	if (err)
		return err;
	skip_attr(in);
	cursor->verifier = get64(in);
	while (!err && get_bool(in)) {
		/* The file's number. */
		get64(in);
		get_text(in, name, sizeof(name));
		cursor->cookie = get64(in);
		get_optional_attr(in, &node.attr);
		get_optional_handle(in, &node.handle);
		err = visit_entry(&exchange, cursor, name, &node);
	}
	cursor->has_ended = get_bool(in);
	return err ? err : exchange_end(&exchange);
}

static int nfs3_limits(struct nfs *nfs, const struct nfs_handle *file,
		       struct io_limits *limits)
{
	struct exchange exchange;
	struct coder *in = &exchange.in;
	int err;

	exchange_begin(&exchange, nfs, FSINFO, file);
	err = exchange_run(&exchange);
	if (err)
		return err;
	skip_attr(in);
	limits->max_read = get32(in);
	skip_words(in, 2);
	limits->max_write = get32(in);
	expect(in, limits->max_read && limits->max_write);
	return exchange_end(&exchange);
}

/* The server keeps no state. */
static int nfs3_open(struct nfs *nfs, struct open_file *file)
{
	return 0;
}

static void nfs3_close(struct nfs *nfs, struct open_file *file)
{
}

static void nfs3_put_io(struct coder *out, const struct part *part,
			uint64_t len, const struct open_file *file)
{
	/* A COMMIT's zeros stand for the whole file. */
	put64(out, part->offset);
	put32(out, (uint32_t)len);
	if (part->op != RDMASTOR_WRITE)
		return;
	put32(out, part->is_stable ? NFS_FILE_SYNC : NFS_UNSTABLE);
	put32(out, (uint32_t)len);
}

static void nfs3_get_io(struct coder *in, enum rdmastor_op op,
			struct io_results *results)
{
	if (op == RDMASTOR_READ) {
		skip_attr(in);
		results->count = get32(in);
		results->is_at_end = get_bool(in);
		expect(in, get32(in) == results->count);
		return;
	}
	skip_change(in);
	if (op == RDMASTOR_WRITE) {
		results->count = get32(in);
		results->stability = get32(in);
	}
	results->verifier = get64(in);
}

const struct nfs_version nfs3 = {
	.ops = { nfs3_getattr, nfs3_setattr, nfs3_lookup, nfs3_access,
		 nfs3_readlink, nfs3_mkdir, nfs3_symlink, nfs3_link,
		 nfs3_remove, nfs3_rename, nfs3_seek },
	.number = 3,
	.list_more = nfs3_list_more,
	.limits = nfs3_limits,
	.open = nfs3_open,
	.create = nfs3_create,
	.close = nfs3_close,
	.procedures = { [RDMASTOR_READ] = READ,
			[RDMASTOR_WRITE] = WRITE,
			[RDMASTOR_FLUSH] = COMMIT },
	.longest_arguments = 4 + LONGEST_HANDLE + 20,
	.longest_results = 4 + 88 + 12,
	.put_io = nfs3_put_io,
	.get_io = nfs3_get_io,
};
