/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What rdmastor-nfs does once it is connected. */
#ifndef UTIL_NFS_COMMANDS_H
#define UTIL_NFS_COMMANDS_H

#include <stdio.h>

#include "common/bench.h"
#include "lib/nfs/nfs.h"

struct nfs_job {
	/* The path on the server, and the local one of a copy. */
	const char *remote, *local;
	/* For a command that takes several: those in the place of its source.
	 */
	const char *const *sources;
	size_t source_count;
	struct pace pace;
	/* Of these, a benchmark's volume and pace are filled in later. */
	struct bench bench;
	mode_t umask;
	bool is_recursive, preserves, makes_parents, is_forced;
	/* The calls carry root's identity. */
	bool is_root;
	bool long_list, has_units, is_read_only;
	/* Where JSON goes, if it was asked for. */
	FILE *json;
};

/* These two copy one file. */
int nfs_get(struct nfs *nfs, const struct nfs_job *job);
int nfs_put(struct nfs *nfs, const struct nfs_job *job);
int nfs_bench(struct nfs *nfs, const struct nfs_job *job);
/* list.c */
int nfs_ls(struct nfs *nfs, const struct nfs_job *job);
/* The rest take the sources. get_tree.c and put_tree.c: */
int nfs_get_all(struct nfs *nfs, const struct nfs_job *job);
int nfs_put_all(struct nfs *nfs, const struct nfs_job *job);
/* names.c */
int nfs_make_folders(struct nfs *nfs, const struct nfs_job *job);
int nfs_remove_all(struct nfs *nfs, const struct nfs_job *job);

#endif
