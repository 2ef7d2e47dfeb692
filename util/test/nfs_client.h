/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Runs rdmastor-nfs's commands against the fake server. */
#ifndef UTIL_TEST_NFS_CLIENT_H
#define UTIL_TEST_NFS_CLIENT_H

#include "nfs/commands.h"
#include "test/nfs_server.h"

#define REMOTE EXPORT "/file"

/* At first between REMOTE and LOCAL, with 4 requests of 16 KiB. */
extern struct nfs_job nfs_job;
extern struct nfs_params nfs_params;

/* What reset_nfs() makes the server offer. At first it is NFS 3 alone. */
extern unsigned int served_versions;

/* A test that runs against NFS 3, and again against a server with only 4.1. */
#define TestVersions(suite, name)           \
	static void name(void);             \
	Test(suite, name##_in_3)            \
	{                                   \
		name();                     \
	}                                   \
	Test(suite, name##_in_4)            \
	{                                   \
		served_versions = NFS_V4_1; \
		reset_nfs(1);               \
		name();                     \
	}                                   \
	static void name(void)

void reset_nfs(uint64_t seed);
void set_up_nfs(void);
int run_nfs(int (*command)(struct nfs *nfs, const struct nfs_job *job));

/*
 * These copy sample(@len) over OLD_TEXT, and assert that the target then holds
 * the one after success. After failure it holds the other, unless the reason
 * names a draft that is whole.
 */
int get(size_t len);
/* With "-" as the job's local path, it comes from a pipe. */
int put(size_t len);
/* The same where there is no file yet. */
int put_new(size_t len);

#endif
