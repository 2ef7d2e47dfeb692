/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/nfs3.h"

#include <stdlib.h>
#include <unistd.h>

#define NFS_PROGRAM 100003
#define NFS_VERSION 3
#define RETRY_SECONDS 0.05
#define ACCESS_MODIFY 4
#define CREATE_GUARDED 1
/* Some servers allow more than NAME_MAX bytes, as they count characters. */
#define LONGEST_NAME 1024

/* The server's own numbers need not be this system's. */
static const struct reason {
	int status;
	int error;
	const char *text;
} reasons[] = {
	{ 1, EPERM, NULL },
	{ NFS_NOENT, ENOENT, NULL },
	{ 5, EIO, NULL },
	{ 6, ENXIO, NULL },
	{ NFS_ACCES, EACCES, NULL },
	{ NFS_EXIST, EEXIST, NULL },
	{ 18, EXDEV, NULL },
	{ 19, ENODEV, NULL },
	{ NFS_NOTDIR, ENOTDIR, NULL },
	{ NFS_ISDIR, EISDIR, NULL },
	{ 22, EINVAL, NULL },
	{ 27, EFBIG, NULL },
	{ 28, ENOSPC, NULL },
	{ 30, EROFS, NULL },
	{ 31, EMLINK, NULL },
	{ NFS_NAMETOOLONG, ENAMETOOLONG, NULL },
	{ 66, ENOTEMPTY, NULL },
	{ 69, EDQUOT, NULL },
	{ 70, ESTALE, NULL },
	{ 71, EREMOTE, NULL },
	{ 10001, 0, "The server does not know the file handle" },
	{ 10003, 0, "The directory changed while it was being read" },
	{ 10004, EOPNOTSUPP, NULL },
	{ 10005, 0, "The answer does not fit the buffer" },
	{ 10006, 0, "The server had an internal error" },
	{ NFS_JUKEBOX, 0, "The server keeps saying to try later" },
};

int nfs_check(int status, const char *verb, const char *path)
{
	if (status <= 0)
		return status;
	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++)
		if (reasons[i].status == status)
			return fail("cannot %s %s: %s", verb, path,
				    reasons[i].text ?
					    reasons[i].text :
					    strerror(reasons[i].error));
	return fail("cannot %s %s: NFS error %d", verb, path, status);
}

static AUTH *make_credentials(const struct nfs_params *params)
{
	char host[MAX_MACHINE_NAME + 1] = "";

	if (params->uid == geteuid() && params->gid == getegid())
		return authunix_create_default();
	/* Another identity does not get our supplementary groups. */
	gethostname(host, sizeof(host) - 1);
	return authunix_create(host, params->uid, params->gid, 0, NULL);
}

struct nfs *nfs_connect(struct fabric *fabric, const struct nfs_params *params)
{
	struct nfs *nfs = allocate(1, sizeof(*nfs));

	if (!nfs)
		return NULL;
	nfs->params = *params;
	nfs->rpc.fabric = fabric;
	nfs->rpc.program = NFS_PROGRAM;
	nfs->rpc.version = NFS_VERSION;
	nfs->rpc.timeout = params->timeout;
	nfs->rpc.auth = make_credentials(params);
	if (!rpc_open(&nfs->rpc))
		return nfs;
	nfs_disconnect(nfs);
	return NULL;
}

void nfs_disconnect(struct nfs *nfs)
{
	if (nfs)
		rpc_close(&nfs->rpc);
	free(nfs);
}

struct coder *nfs_begin(struct nfs *nfs, enum nfs_procedure procedure,
			const struct nfs_handle *handle)
{
	struct coder *out = rpc_begin(&nfs->rpc, procedure);

	put_bytes(out, handle->bytes, handle->len);
	return out;
}

int nfs_end(struct nfs *nfs)
{
	if (!nfs->reply.results.is_bad)
		return 0;
	return fail("%s sent a malformed NFS reply", nfs->rpc.fabric->name);
}

int nfs_await(struct nfs *nfs)
{
	struct coder *in = &nfs->reply.results;
	uint32_t status;

	if (rpc_await(&nfs->rpc, &nfs->reply))
		return -1;
	if (nfs->reply.is_refused)
		return NFS_JUKEBOX;
	status = get32(in);
	if (!expect(in, status <= INT_MAX))
		return nfs_end(nfs);
	if (status != NFS_JUKEBOX) {
		nfs->put_off_since = 0;
		return (int)status;
	}
	if (nfs->put_off_since <= 0)
		nfs->put_off_since = now();
	if (now() - nfs->put_off_since > nfs->rpc.timeout)
		return nfs_check(NFS_JUKEBOX, "use", nfs->rpc.fabric->name);
	return pause_for(RETRY_SECONDS) ? -1 : NFS_JUKEBOX;
}

/* Makes the call that was begun, while no other is under way. */
static int call(struct nfs *nfs, enum chunk_kind kind)
{
	const struct rpc_bulk bulk = { .kind = kind };
	bool was_resent = false;
	int status;

	do {
		status = rpc_send(&nfs->rpc, 0, &bulk);
		if (status)
			return status == -EAGAIN ? fail_to_pin() : status;
		status = nfs_await(nfs);
		was_resent |= nfs->reply.was_resent;
	} while (status == NFS_JUKEBOX);
	/* The copy whose reply was lost may have worked, whatever came next. */
	nfs->reply.was_resent = was_resent;
	return status;
}

static void get_attr(struct coder *in, struct nfs_attr *attr)
{
	uint32_t type = get32(in);

	attr->type = type <= NFS_FIFO ? type : NFS_UNKNOWN_TYPE;
	attr->rights.mode = get32(in) & 07777;
	get32(in);
	attr->rights.uid = get32(in);
	attr->rights.gid = get32(in);
	attr->size = get64(in);
	expect(in, attr->size <= INT64_MAX);
	/* Space used, device, file system, file number and access time. */
	skip_words(in, 10);
	attr->mtime = get32(in);
	attr->mtime_nsec = get32(in);
	skip_words(in, 2);
}

static bool get_optional_attr(struct coder *in, struct nfs_attr *attr)
{
	bool follows = get_bool(in);

	*attr = (struct nfs_attr){ 0 };
	if (follows)
		get_attr(in, attr);
	return follows;
}

void nfs_skip_attr(struct coder *in)
{
	struct nfs_attr attr;

	get_optional_attr(in, &attr);
}

/* The size and two times from before the call, and all attributes after it. */
void nfs_skip_change(struct coder *in)
{
	if (get_bool(in))
		skip_words(in, 6);
	nfs_skip_attr(in);
}

static void get_handle(struct coder *in, struct nfs_handle *handle)
{
	handle->len = get_bytes(in, handle->bytes, sizeof(handle->bytes));
}

/* What is NULL stays as it is, as do the owner, the group and the two times. */
static void put_settings(struct coder *out, const uint32_t *mode,
			 const uint64_t *size)
{
	put32(out, mode != NULL);
	if (mode)
		put32(out, *mode);
	put32(out, false);
	put32(out, false);
	put32(out, size != NULL);
	if (size)
		put64(out, *size);
	put32(out, false);
	put32(out, false);
}

int nfs_getattr(struct nfs *nfs, struct nfs_node *node)
{
	int status;

	nfs_begin(nfs, NFS_GETATTR, &node->handle);
	status = call(nfs, NO_CHUNK);
	if (status)
		return status;
	get_attr(&nfs->reply.results, &node->attr);
	return nfs_end(nfs);
}

static int setattr(struct nfs *nfs, const struct nfs_handle *file,
		   const uint32_t *mode, const uint64_t *size)
{
	struct coder *out = nfs_begin(nfs, NFS_SETATTR, file);

	put_settings(out, mode, size);
	/* No guard. */
	put32(out, false);
	return call(nfs, NO_CHUNK);
}

int nfs_chmod(struct nfs *nfs, const struct nfs_handle *file, uint32_t mode)
{
	return setattr(nfs, file, &mode, NULL);
}

int nfs_truncate(struct nfs *nfs, const struct nfs_handle *file, uint64_t size)
{
	return setattr(nfs, file, NULL, &size);
}

int nfs_lookup(struct nfs *nfs, const struct nfs_handle *folder,
	       const char *name, struct nfs_node *node)
{
	struct coder *in = &nfs->reply.results;
	int status;

	put_text(nfs_begin(nfs, NFS_LOOKUP, folder), name);
	status = call(nfs, NO_CHUNK);
	if (status)
		return status;
	get_handle(in, &node->handle);
	if (get_optional_attr(in, &node->attr) || in->is_bad)
		return nfs_end(nfs);
	return nfs_getattr(nfs, node);
}

int nfs_may_modify(struct nfs *nfs, const struct nfs_handle *file)
{
	struct coder *in = &nfs->reply.results;
	uint32_t granted;
	int status;

	put32(nfs_begin(nfs, NFS_ACCESS, file), ACCESS_MODIFY);
	status = call(nfs, NO_CHUNK);
	if (status)
		return status;
	nfs_skip_attr(in);
	granted = get32(in);
	if (nfs_end(nfs))
		return -1;
	return granted & ACCESS_MODIFY ? 0 : NFS_ACCES;
}

int nfs_readlink(struct nfs *nfs, const struct nfs_handle *link,
		 char path[PATH_MAX])
{
	struct coder *in = &nfs->reply.results;
	int status;

	nfs_begin(nfs, NFS_READLINK, link);
	status = call(nfs, REPLY_CHUNK);
	if (status)
		return status;
	nfs_skip_attr(in);
	get_text(in, path, PATH_MAX);
	return nfs_end(nfs);
}

int nfs_create(struct nfs *nfs, const struct nfs_handle *folder,
	       const char *name, uint32_t mode)
{
	struct coder *out = nfs_begin(nfs, NFS_CREATE, folder);
	int status;

	put_text(out, name);
	put32(out, CREATE_GUARDED);
	put_settings(out, &mode, NULL);
	status = call(nfs, NO_CHUNK);
	return status == NFS_EXIST && nfs->reply.was_resent ? 0 : status;
}

int nfs_remove(struct nfs *nfs, const struct nfs_handle *folder,
	       const char *name)
{
	int status;

	put_text(nfs_begin(nfs, NFS_REMOVE, folder), name);
	status = call(nfs, NO_CHUNK);
	return status == NFS_NOENT && nfs->reply.was_resent ? 0 : status;
}

int nfs_verify_name(struct nfs *nfs, const struct nfs_handle *folder,
		    const char *name, const struct nfs_handle *file)
{
	struct nfs_node found;
	int status = nfs_lookup(nfs, folder, name, &found);

	if (!status &&
	    (found.handle.len != file->len ||
	     memcmp(found.handle.bytes, file->bytes, file->len) != 0))
		return NFS_NOENT;
	return status;
}

int nfs_rename(struct nfs *nfs, const struct nfs_handle *folder,
	       const char *from, const char *to, const struct nfs_handle *file)
{
	struct coder *out = nfs_begin(nfs, NFS_RENAME, folder);
	int status;

	put_text(out, from);
	put_bytes(out, folder->bytes, folder->len);
	put_text(out, to);
	status = call(nfs, NO_CHUNK);
	if (status != NFS_NOENT || !nfs->reply.was_resent)
		return status;

	/* The first one may have worked, and its reply been lost. */
	return nfs_verify_name(nfs, folder, to, file);
}

/* Visits one reply's entries, and moves *@cookie past them. */
static int visit_entries(struct nfs *nfs, uint64_t *cookie, nfs_visitor visit,
			 void *context)
{
	struct coder *in = &nfs->reply.results;
	char name[LONGEST_NAME + 1];
	struct nfs_handle handle;
	struct nfs_attr attr;

	while (get_bool(in)) {
		/* The file's number. */
		get64(in);
		get_text(in, name, sizeof(name));
		*cookie = get64(in);
		get_optional_attr(in, &attr);
		if (get_bool(in))
			get_handle(in, &handle);
		if (nfs_end(nfs) || visit(context, name, &attr))
			return -1;
	}
	return 0;
}

int nfs_list(struct nfs *nfs, const struct nfs_handle *folder,
	     nfs_visitor visit, void *context)
{
	/* The rest of the reply chunk is for the RPC header. */
	const uint32_t room = RPC_LONG_REPLY_SIZE - KIB;
	struct coder *in = &nfs->reply.results;
	uint64_t cookie = 0, verifier = 0, landmark = 0;

	for (uint64_t page = 1;; page++) {
		struct coder *out = nfs_begin(nfs, NFS_READDIRPLUS, folder);
		int status;

		put64(out, cookie);
		put64(out, verifier);
		put32(out, room);
		put32(out, room);
		status = call(nfs, REPLY_CHUNK);
		if (status)
			return status;
		nfs_skip_attr(in);
		verifier = get64(in);
		if (visit_entries(nfs, &cookie, visit, context))
			return -1;
		if (get_bool(in) || in->is_bad)
			return nfs_end(nfs);
		/* Brent's test for a cycle. */
		if (cookie == landmark)
			return fail("%s lists a directory in circles",
				    nfs->rpc.fabric->name);
		if (powerof2(page))
			landmark = cookie;
	}
}

int nfs_fsinfo(struct nfs *nfs, const struct nfs_handle *file, size_t *max_read,
	       size_t *max_write)
{
	struct coder *in = &nfs->reply.results;
	int status;

	nfs_begin(nfs, NFS_FSINFO, file);
	status = call(nfs, NO_CHUNK);
	if (status)
		return status;
	nfs_skip_attr(in);
	*max_read = get32(in);
	skip_words(in, 2);
	*max_write = get32(in);
	expect(in, *max_read && *max_write);
	return nfs_end(nfs);
}

int nfs_commit(struct nfs *nfs, const struct nfs_handle *file,
	       uint64_t *verifier)
{
	struct coder *out = nfs_begin(nfs, NFS_COMMIT, file);
	int status;

	/* The whole file. */
	put64(out, 0);
	put32(out, 0);
	status = call(nfs, NO_CHUNK);
	if (status)
		return status;
	nfs_skip_change(&nfs->reply.results);
	*verifier = get64(&nfs->reply.results);
	return nfs_end(nfs);
}
