/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The fake server's NFS 3. Its results stop where the client stops reading. */
#include "test/nfs_served.h"

static void put_attr(struct coder *out, const struct node *node)
{
	const struct nfs_attr attr = attr_of_node(node);

	put32(out, attr.type);
	put32(out, attr.rights.mode);
	put32(out, attr.links);
	put32(out, attr.rights.uid);
	put32(out, attr.rights.gid);
	put64(out, attr.size);
	put64(out, attr.used);
	put64(out, 0);
	put64(out, attr.fsid);
	put_zeros(out, 4);
	put32(out, (uint32_t)attr.mtime.tv_sec);
	put32(out, (uint32_t)attr.mtime.tv_nsec);
	put_zeros(out, 2);
}

static unsigned int get_word_setting(struct coder *in, uint32_t *word,
				     unsigned int setting)
{
	if (!get_bool(in))
		return 0;
	*word = get32(in);
	return setting;
}

static unsigned int get_settings(struct coder *in, struct nfs_attr *attr)
{
	unsigned int settings;

	settings = get_word_setting(in, &attr->rights.mode, NFS_SET_MODE);
	settings |= get_word_setting(in, &attr->rights.uid, NFS_SET_UID);
	settings |= get_word_setting(in, &attr->rights.gid, NFS_SET_GID);
	if (get_bool(in)) {
		settings |= NFS_SET_SIZE;
		attr->size = get64(in);
	}
	/* The access time comes first. */
	for (int i = 0; i < 2; i++) {
		if (!get32(in))
			continue;
		settings |= NFS_SET_TIMES;
		attr->mtime.tv_sec = get32(in);
		attr->mtime.tv_nsec = get32(in);
	}
	return settings;
}

static void serve_read(struct call *call, const struct node *node)
{
	const uint64_t offset = get64(&call->in);
	const size_t count = read_node(call, node, offset, get32(&call->in));

	put32(&call->out, true);
	put_attr(&call->out, node);
	put32(&call->out, (uint32_t)count);
	put32(&call->out, offset + count >= node->size);
	put32(&call->out, (uint32_t)count);
}

static void serve_write(struct call *call, struct node *node)
{
	const uint64_t offset = get64(&call->in);
	const uint32_t count = get32(&call->in), stability = get32(&call->in);

	cr_assert_eq(get32(&call->in), count);
	put_zeros(&call->out, 2);
	put32(&call->out,
	      (uint32_t)write_node(call, node, offset, count, stability));
	put32(&call->out, stability);
	put64(&call->out, nfsd.verifier);
}

static void serve_list(struct call *call, const struct node *folder)
{
	struct coder *out = &call->out;
	size_t at = get64(&call->in);
	const struct node *node;
	const char *name;

	if (!nth_child(folder, at, &name) && nfsd.lists_in_circles)
		at = 0;
	put_zeros(out, 3);
	for (int i = 0;
	     i < ENTRIES_PER_REPLY && (node = nth_child(folder, at, &name));
	     i++) {
		put32(out, true);
		put64(out, ++at);
		put_text(out, name);
		put64(out, at);
		if (nfsd.lists_barely) {
			put_zeros(out, 2);
			continue;
		}
		put32(out, true);
		put_attr(out, node);
		put32(out, true);
		put_bytes(out, handle_of(node).bytes, HANDLE_SIZE);
	}
	put32(out, false);
	put32(out, !nth_child(folder, at, &name) && !nfsd.lists_in_circles);
}

/* The reply has no handle, as it may. */
static int serve_creation(struct call *call, const struct node *folder,
			  const char *name, enum nfs_type type)
{
	struct nfs_attr attr = { 0 };
	char text[PATH_MAX] = "";
	struct node *node;

	if (type == NFS_FILE)
		get32(&call->in);
	cr_assert_eq(get_settings(&call->in, &attr), NFS_SET_MODE);
	if (type == NFS_SYMLINK)
		get_text(&call->in, text, sizeof(text));
	put32(&call->out, false);
	return make_node(folder, name, type, attr.rights.mode, text, &node);
}

static int serve_name(struct call *call, struct node *subject)
{
	const struct node *folder = call->procedure == NFS_LINK ?
					    get_node(&call->in) :
					    subject;
	char name[PATH_MAX], other[PATH_MAX];
	struct node *node;
	int status;

	if (!folder)
		return NFS_BADHANDLE;
	get_text(&call->in, name, sizeof(name));
	switch (call->procedure) {
	case NFS_CREATE:
		return serve_creation(call, folder, name, NFS_FILE);
	case NFS_MKDIR:
		return serve_creation(call, folder, name, NFS_DIRECTORY);
	case NFS_SYMLINK_CALL:
		return serve_creation(call, folder, name, NFS_SYMLINK);
	case NFS_LINK:
		return link_node(folder, name, subject);
	case NFS_RENAME:
		cr_assert_eq(get_node(&call->in), folder);
		get_text(&call->in, other, sizeof(other));
		return rename_name(folder, name, other);
	default:
		status = look_up(folder, name, &node);
	}
	if (status)
		return status;
	if (call->procedure != NFS_LOOKUP)
		return (node->type == NFS_DIRECTORY) ==
				       (call->procedure == NFS_RMDIR) ?
			       remove_name(folder, name) :
			       NFS_INVAL;
	put_bytes(&call->out, handle_of(node).bytes, HANDLE_SIZE);
	put32(&call->out, true);
	put_attr(&call->out, node);
	return 0;
}

static int serve_procedure(struct call *call)
{
	struct node *node = get_node(&call->in);
	struct coder *out = &call->out;
	struct nfs_attr attr;

	if (!node)
		return NFS_BADHANDLE;
	switch (call->procedure) {
	case NFS_GETATTR:
		put_attr(out, node);
		return 0;
	case NFS_SETATTR:
		set_attr(node, &attr, get_settings(&call->in, &attr));
		return 0;
	case NFS_ACCESS:
		put32(out, false);
		put32(out,
		      node->mode & S_IWUSR ? get32(&call->in) : NFS_MAY_READ);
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
		serve_list(call, node);
		return 0;
	case NFS_FSINFO:
		put32(out, false);
		for (int i = 0; i < 4; i++)
			put32(out, 2 * MAX_TRANSFER);
		return 0;
	case NFS_COMMIT:
		make_durable(node);
		put_zeros(out, 2);
		put64(out, nfsd.verifier);
		return 0;
	default:
		return serve_name(call, node);
	}
}

int serve_version3(struct call *call)
{
	const int effect = begin_operation(call->procedure);
	uint32_t *status = call->results + coder_used(&call->out) / 4;

	put32(&call->out, 0);
	*status = htonl((uint32_t)(is_carried_out(effect) ?
					   serve_procedure(call) :
					   effect));
	return effect;
}
