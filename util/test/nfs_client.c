/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "test/nfs_client.h"

#include <unistd.h>

struct nfs_job nfs_job;
struct nfs_params nfs_params;
unsigned int served_versions = NFS_V3;

void reset_nfs(uint64_t seed)
{
	nfsd_reset(seed);
	nfsd.versions = served_versions;
	nfs_params = (struct nfs_params){ .versions = NFS_V3 | NFS_V4,
					  .timeout = TIMEOUT,
					  .uid = geteuid(),
					  .gid = getegid(),
					  .max_read = UINT32_MAX,
					  .max_write = UINT32_MAX,
					  .hooks = &tool_hooks };
	nfs_job = (struct nfs_job){ .remote = REMOTE,
				    .local = LOCAL,
				    .pace = { 16 * KIB, 4 },
				    .umask = 022 };
}

void set_up_nfs(void)
{
	bed_open();
	reset_nfs(1);
}

int run_nfs(int (*command)(struct nfs *nfs, const struct nfs_job *job))
{
	struct nfs *nfs;
	int err;

	nfs_params.depth = nfs_job.pace.depth;
	err = rdmastor_nfs_connect(&nfs_params, &nfs) ?
		      fail("%s", rdmastor_error()) :
		      command(nfs, &nfs_job);
	rdmastor_nfs_disconnect(nfs);
	return tidily(err);
}

int get(size_t len)
{
	int err;

	nfsd_add(REMOTE, NFS_FILE, sample(len), len);
	write_file(LOCAL, OLD_TEXT, strlen(OLD_TEXT));
	err = run_nfs(nfs_get);
	cr_assert(err ? file_holds(LOCAL, OLD_TEXT, strlen(OLD_TEXT)) :
			wire.is_deceitful ||
				  file_holds(LOCAL, sample(len), len),
		  "the target is wrong after '%s'", reason());
	return err;
}

static int upload_sample(size_t len)
{
	if (strcmp(nfs_job.local, "-") != 0)
		write_file(LOCAL, sample(len), len);
	else
		pipe_in(len);
	warnings = 0;
	return run_nfs(nfs_put);
}

static void assert_no_silent_draft(void)
{
	/* A damaged reply may deny that the draft was made. */
	cr_assert(!nfsd_draft() || warnings || wire.tamper,
		  "a draft is left without a word");
}

int put(size_t len)
{
	const struct node *draft;
	int err;

	nfsd_add(REMOTE, NFS_FILE, OLD_TEXT, strlen(OLD_TEXT));
	err = upload_sample(len);
	if (wire.is_deceitful)
		return err;
	draft = nfsd_draft();
	if (err && draft && strstr(reason(), draft->path)) {
		cr_assert(nfsd_holds(draft->path, sample(len), len));
		return err;
	}
	cr_assert(err ? nfsd_holds(REMOTE, OLD_TEXT, strlen(OLD_TEXT)) :
			nfsd_holds(REMOTE, sample(len), len),
		  "the target is wrong after '%s'", reason());
	assert_no_silent_draft();
	return err;
}

int put_new(size_t len)
{
	struct node *old = nfsd_find(REMOTE);
	int err;

	if (old)
		*old->path = '\0';
	err = upload_sample(len);
	if (wire.is_deceitful)
		return err;
	/* Only the reply to RENAME may have failed. */
	if (!nfsd_holds(REMOTE, sample(len), len) || !wire.seen[NFS_RENAME])
		cr_assert(err && !nfsd_find(REMOTE),
			  "the target is wrong after '%s'", reason());
	assert_no_silent_draft();
	return err;
}
