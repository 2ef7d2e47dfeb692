/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the parts of the fake NFS server share. Calls give an NFS status. */
#ifndef UTIL_TEST_NFS_SERVED_H
#define UTIL_TEST_NFS_SERVED_H

#include "lib/nfs/rpc.h"
#include "test/nfs_server.h"

#define MAX_TRANSFER MIB
#define ENTRIES_PER_REPLY 3
/* As long as NFS 3 allows. */
#define HANDLE_SIZE 64

struct segments {
	size_t count;
	struct fi_rma_iov at[INLINE_SIZE / 16];
};

struct call {
	uint32_t xid, version, procedure, position;
	struct segments reads, writes, reply;
	size_t written;
	struct coder in, out;
	/* What @out writes to. */
	uint32_t *results;
};

static inline void put_zeros(struct coder *out, size_t count)
{
	while (count--)
		put32(out, 0);
}

/* nfs_server.c */
void move(const struct segments *list, char *bytes, size_t len,
	  uint64_t access);
/* Returns the script's effect, and does what of it is the server's. */
int begin_operation(unsigned int operation);

/* nfs_server3.c and nfs_server4.c. They return that effect. */
int serve_version3(struct call *call);
int serve_version4(struct call *call);

/* nfs_nodes.c */
struct nfs_handle handle_of(const struct node *node);
/* NULL for a handle that is none of its own. */
struct node *get_node(struct coder *in);
struct nfs_attr attr_of_node(const struct node *node);
void set_attr(struct node *node, const struct nfs_attr *attr,
	      unsigned int settings);
/* The @nth of a listing, counted from 0, or NULL. */
const struct node *nth_child(const struct node *folder, size_t nth,
			     const char **name);

int look_up(const struct node *folder, const char *name, struct node **node);
int make_node(const struct node *folder, const char *name, enum nfs_type type,
	      uint32_t mode, const char *text, struct node **node);
int link_node(const struct node *folder, const char *name, struct node *node);
int remove_name(const struct node *folder, const char *name);
int rename_name(const struct node *folder, const char *from, const char *to);

/* These two give the bytes that they have moved. */
size_t read_node(struct call *call, const struct node *node, uint64_t offset,
		 size_t count);
size_t write_node(struct call *call, struct node *node, uint64_t offset,
		  size_t count, bool is_stable);
void make_dirty(struct node *node, uint64_t offset, size_t count);
void make_durable(struct node *node);
void lose_cache(void);

#endif
