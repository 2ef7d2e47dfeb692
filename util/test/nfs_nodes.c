/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The fake NFS server's files. */
#include <stdio.h>
#include <stdlib.h>

#include "test/nfs_served.h"

static struct node *find_name(const char *path)
{
	for (size_t i = 0; i < nfsd.node_count; i++)
		if (!strcmp(nfsd.nodes[i].path, path))
			return &nfsd.nodes[i];
	return NULL;
}

static struct node *first_of(const struct node *node)
{
	return node && node->first ? node->first : (struct node *)node;
}

struct node *nfsd_find(const char *path)
{
	return first_of(find_name(path));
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
	struct node *old = find_name(path), *node;

	cr_assert_lt(nfsd.node_count, ARRAY_SIZE(nfsd.nodes));
	node = &nfsd.nodes[nfsd.node_count++];
	if (old)
		*old->path = '\0';
	*node = (struct node){ .type = type,
			       .mode = type == NFS_DIRECTORY ? 0750 : 0640,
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

void make_dirty(struct node *node, uint64_t offset, size_t count)
{
	node->dirty_from = node->dirty_to ? MIN(node->dirty_from, offset) :
					    offset;
	node->dirty_to = MAX(node->dirty_to, offset + count);
}

void make_durable(struct node *node)
{
	node->durable_size = node->size;
	node->dirty_from = node->dirty_to = 0;
}

void lose_cache(void)
{
	for (size_t i = 0; i < nfsd.node_count; i++) {
		struct node *node = &nfsd.nodes[i];

		memset(node->bytes + node->dirty_from, 0,
		       node->dirty_to - node->dirty_from);
		node->size = node->durable_size;
		make_durable(node);
	}
	nfsd.verifier++;
}

/* No damage to one word makes it another's. */
struct nfs_handle handle_of(const struct node *node)
{
	struct nfs_handle handle = { .len = HANDLE_SIZE };

	memset(handle.bytes, (int)(first_of(node) - nfsd.nodes) + 1,
	       handle.len);
	return handle;
}

struct node *get_node(struct coder *in)
{
	char bytes[NFS_HANDLE_SIZE];
	size_t len = get_bytes(in, bytes, sizeof(bytes));

	for (size_t i = 0; len == HANDLE_SIZE && i < nfsd.node_count; i++)
		if (!memcmp(handle_of(&nfsd.nodes[i]).bytes, bytes, len))
			return first_of(&nfsd.nodes[i]);
	return NULL;
}

struct nfs_attr attr_of_node(const struct node *node)
{
	struct nfs_attr attr = { .type = node->type,
				 .rights = { node->mode, node->uid, node->gid },
				 .size = node->size,
				 .used = node->is_sparse ? 0 : node->size,
				 .fsid = node->is_mount_point,
				 .mtime = node->mtime };

	for (size_t i = 0; i < nfsd.node_count; i++)
		attr.links += *nfsd.nodes[i].path &&
			      first_of(&nfsd.nodes[i]) == node;
	return attr;
}

void set_attr(struct node *node, const struct nfs_attr *attr,
	      unsigned int settings)
{
	if (settings & (NFS_SET_UID | NFS_SET_GID))
		node->mode &= ~(uint32_t)(S_ISUID | S_ISGID);
	if (settings & NFS_SET_MODE)
		node->mode = attr->rights.mode;
	if (settings & NFS_SET_UID)
		node->uid = attr->rights.uid;
	if (settings & NFS_SET_GID)
		node->gid = attr->rights.gid;
	if (settings & NFS_SET_TIMES)
		node->mtime = attr->mtime;
	if (!(settings & NFS_SET_SIZE))
		return;
	extend(node, attr->size);
	memset(node->bytes + attr->size, 0, node->size - attr->size);
	node->size = attr->size;
	make_durable(node);
}

/* Good until the next call. */
static const char *path_in(const struct node *folder, const char *name)
{
	static char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s",
		 strcmp(folder->path, "/") ? folder->path : "", name);
	return path;
}

const struct node *nth_child(const struct node *folder, size_t nth,
			     const char **name)
{
	for (size_t i = 0; i < nfsd.node_count; i++) {
		const struct node *node = &nfsd.nodes[i];

		*name = last_name(node->path);
		if (!**name ||
		    strcmp(node->path, path_in(folder, *name)) != 0 || nth--)
			continue;
		if (node->listed_as)
			*name = node->listed_as;
		return first_of(node);
	}
	return NULL;
}

int look_up(const struct node *folder, const char *name, struct node **node)
{
	if (folder->type != NFS_DIRECTORY)
		return NFS_NOTDIR;
	*node = nfsd_find(path_in(folder, name));
	return *node ? 0 : NFS_NOENT;
}

int make_node(const struct node *folder, const char *name, enum nfs_type type,
	      uint32_t mode, const char *text, struct node **node)
{
	int status = look_up(folder, name, node);

	if (status != NFS_NOENT)
		return status ? status : NFS_EXIST;
	*node = nfsd_add(path_in(folder, name), type, text, strlen(text));
	(*node)->mode = (mode | nfsd.added_mode) & ~nfsd.denied_mode;
	return 0;
}

int link_node(const struct node *folder, const char *name, struct node *node)
{
	struct node *made;
	int status = make_node(folder, name, node->type, 0, "", &made);

	if (!status)
		made->first = node;
	return status;
}

int remove_name(const struct node *folder, const char *name)
{
	struct node *node = find_name(path_in(folder, name));
	const char *child;

	if (!node)
		return NFS_NOENT;
	if (node->type == NFS_DIRECTORY && nth_child(node, 0, &child))
		return NFS_NOTEMPTY;
	*node->path = '\0';
	return 0;
}

int rename_name(const struct node *folder, const char *from, const char *to)
{
	struct node *node = find_name(path_in(folder, from));
	struct node *old = find_name(path_in(folder, to));

	if (!node)
		return NFS_NOENT;
	if (first_of(old) == first_of(node))
		return 0;
	if (old && old->type == NFS_DIRECTORY)
		return NFS_ISDIR;
	if (old)
		*old->path = '\0';
	snprintf(node->path, sizeof(node->path), "%.399s", path_in(folder, to));
	return 0;
}

static size_t shorten(size_t count)
{
	cr_assert(count <= MAX_TRANSFER || wire.tamper);
	return nfsd.short_count ? 1 + pick(MIN(count, nfsd.short_count)) :
				  count;
}

size_t read_node(struct call *call, const struct node *node, uint64_t offset,
		 size_t count)
{
	offset = MIN(offset, node->size);
	count = shorten(count);
	call->written = count = MIN(count, node->size - offset);
	move(&call->writes, node->bytes + offset, count, FI_REMOTE_WRITE);
	nfsd.bytes_read += count;
	return count;
}

size_t write_node(struct call *call, struct node *node, uint64_t offset,
		  size_t count, bool is_stable)
{
	count = shorten(count);
	extend(node, offset + count);
	move(&call->reads, node->bytes + offset, count, FI_REMOTE_READ);
	nfsd.bytes_written += count;
	if (is_stable) {
		node->durable_size = MAX(node->durable_size, offset + count);
		return count;
	}
	make_dirty(node, offset, count);
	return count;
}
