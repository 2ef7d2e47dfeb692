/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What rdmastor-nfs does once it is connected. */
#ifndef UTIL_NFS_COMMANDS_H
#define UTIL_NFS_COMMANDS_H

#include <stdio.h>

#include "common/bench.h"
#include "nfs/volume.h"

struct nfs_job {
	/* The path on the server, and the local one of a copy. */
	const char *remote, *local;
	enum nfs_map map;
	struct pace pace;
	/* Of these, a benchmark's volume and pace are filled in later. */
	struct bench bench;
	bool long_list, has_units, is_read_only;
	/* Where JSON goes, if it was asked for. */
	FILE *json;
};

int nfs_get(struct nfs *nfs, const struct nfs_job *job);
int nfs_put(struct nfs *nfs, const struct nfs_job *job);
int nfs_bench(struct nfs *nfs, const struct nfs_job *job);
/* list.c */
int nfs_ls(struct nfs *nfs, const struct nfs_job *job);

#endif
