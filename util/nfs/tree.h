/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Works through trees, with many files in flight on the one connection.
 *
 * The calling thread lists and enters the folders, depth first, and queues all
 * else for the worker threads. A folder is left by whoever finishes the last
 * entry in it, so its mode and times are set after its content. As with cp(1),
 * a failure is reported and the rest goes on, unless it would fail too.
 */
#ifndef UTIL_NFS_TREE_H
#define UTIL_NFS_TREE_H

#include <pthread.h>
#include <sys/queue.h>

#include "common/copy.h"
#include "common/print.h"
#include "nfs/commands.h"
#include "nfs/remote.h"

#define MAX_WORKERS 32

/* A source and its copy. A folder's descriptor and handle are of both. */
struct tree_entry {
	/* It outlasts the entry. A top, which holds the operands, has none. */
	struct tree_entry *folder;
	char *source_path, *target_path;
	/* A local source has its device and inode numbers as its handle. */
	struct nfs_node source;
	/* What an upload has made or found. */
	struct nfs_node target;
	/* A folder's local one, or -1. */
	int fd;
	/* This copy has made the folder. */
	bool is_new;

	/* A folder's: one for its listing, and one for each unfinished entry.
	 */
	unsigned int users;
	bool has_failures;
	/* For a file with several names: the first that was met. */
	struct first_name *first;
	bool is_first, is_replaced;
	STAILQ_ENTRY(tree_entry) in_queue;
};

struct first_name {
	struct nfs_handle source, target;
	bool is_finished, has_failed;
	char target_path[];
};

struct tree;

struct tree_ops {
	/* These two are the calling thread's. */
	int (*enter)(struct tree *tree, struct tree_entry *folder);
	int (*list)(struct tree *tree, const struct tree_entry *folder,
		    struct listing *listing);
	/* Anything but a folder. It adds what it has moved to @copy. */
	int (*process)(struct tree *tree, struct tree_entry *entry,
		       struct copy *copy);
	/* With none, or without -p, each name gets a copy of its own. */
	int (*link)(struct tree *tree, const struct tree_entry *entry);
	int (*leave)(struct tree *tree, const struct tree_entry *folder);
};

struct tree {
	const struct tree_ops *ops;
	struct nfs *nfs;
	const struct nfs_job *job;

	pthread_mutex_t lock;
	pthread_cond_t has_work, has_room, has_finished;
	STAILQ_HEAD(, tree_entry) queue;
	unsigned int queued, working, idle, worker_count;
	/* Entries that exist, and files that have the whole depth. */
	unsigned int unfinished, large;
	pthread_t workers[MAX_WORKERS];
	bool is_ending, is_stopped;
	/* For tsearch(). */
	void *first_names, *operand_names;

	struct totals totals;
	unsigned int failures;
	char *first_failure;
};

void tree_open(struct tree *tree, const struct tree_ops *ops, struct nfs *nfs,
	       const struct nfs_job *job);
/* Waits for the workers. Fails if anything has, with the first reason. */
int tree_close(struct tree *tree);
/* The same, and after success it prints the totals. */
int tree_close_copy(struct tree *tree);

/* Takes this thread's failure. Returns false if the rest is to be left. */
bool tree_report(struct tree *tree);
/*
 * An operand. A folder is worked through on its own, since it may overlap the
 * others. @top, which has a user of the caller's, must outlast the tree.
 */
void tree_add(struct tree *tree, struct tree_entry *top,
	      const char *source_path, const char *target_path,
	      const struct nfs_node *source);

/*
 * The name of a source's copy in a target folder. For "." and the like it is
 * ".", which stands for the folder's content.
 */
int name_of_copy(struct tree *tree, size_t index, bool is_folder,
		 char name[PATH_MAX]);

#endif
