/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* One connection to an NFS server, and what differs between the versions. */
#ifndef LIB_NFS_CLIENT_H
#define LIB_NFS_CLIENT_H

#include "lib/handle.h"
#include "lib/nfs/session.h"

/* Some servers allow more than NAME_MAX bytes, as they count characters. */
#define NFS_LONGEST_NAME 1024
/* The rest of the reply chunk is for the headers. */
#define NFS_LISTING_SIZE (RPC_LONG_REPLY_SIZE - KIB)

enum nfs_stability {
	NFS_UNSTABLE = 0,
	NFS_FILE_SYNC = 2,
};

struct io_results {
	uint64_t count;
	bool is_at_end;
	enum nfs_stability stability;
	uint64_t verifier;
};

struct io_limits {
	uint64_t fsid, max_read, max_write;
};

struct listing_cursor {
	uint64_t cookie, verifier;
	nfs_visitor visit;
	void *context;
	bool has_ended;
};

struct nfs_version {
	struct nfs_ops ops;
	uint32_t number;

	/* These block, and return as the calls in nfs.h do. */
	int (*list_more)(struct nfs *nfs, const struct nfs_handle *folder,
			 struct listing_cursor *cursor);
	int (*limits)(struct nfs *nfs, const struct nfs_handle *file,
		      struct io_limits *limits);
	/* The caller has set the access, and unless it creates, the handle. */
	int (*open)(struct nfs *nfs, struct open_file *file);
	int (*create)(struct nfs *nfs, struct nfs_name name, uint32_t mode,
		      struct nfs_node *node, struct open_file *file);
	/* With the loop locked. */
	void (*close)(struct nfs *nfs, struct open_file *file);

	/* For call_init(), by the part's operation. */
	uint32_t procedures[RDMASTOR_DISCARD + 1];
	/* Of a READ or WRITE without its data, after the RPC header. */
	size_t longest_arguments, longest_results;
	void (*put_io)(struct coder *out, const struct part *part, uint64_t len,
		       const struct open_file *file);
	void (*get_io)(struct coder *in, enum rdmastor_op op,
		       struct io_results *results);
};

struct client {
	struct nfs nfs;
	const struct nfs_version *version;
	/* It may still turn from NFS 3 to 4. */
	bool is_undecided;
	struct nfs_params params;
	struct fabric fabric;
	struct loop loop;
	struct rpc rpc;
	struct session session;
	/* Calls under way that somebody waits for. */
	unsigned int callers;
	/* Of the file system that was asked last, or zeroed. */
	struct io_limits limits;
};

extern const struct nfs_version nfs3, nfs4;

static inline struct client *client_of(struct nfs *nfs)
{
	return CONTAINER_OF(nfs, struct client, nfs);
}

/* Turns to NFS 4, and opens the session. */
int client_use_version4(struct client *client);

/* For list_more(). It checks the name, and that the reply is whole so far. */
int visit_entry(struct exchange *exchange, struct listing_cursor *cursor,
		const char *name, const struct nfs_node *node);
/* For the result of making a folder. */
int doubt_existence(const struct exchange *exchange, int err);
/* These run a REMOVE or a RENAME, which fails if it is carried out twice. */
int run_remove(struct exchange *exchange);
int run_rename(struct exchange *exchange, struct nfs_name to,
	       const struct nfs_handle *file);
/* The results of ACCESS. */
int check_granted(struct exchange *exchange, uint32_t asked, uint32_t granted);

#endif
