/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Fuzzes what rdmastor-nfs is told: the server's private data, RPC-over-RDMA
 * headers, and the replies of NFS 3, NFS 4, rpcbind and MOUNT. A command must
 * end, give a reason if it fails, and leave no key, page or draft. get() and
 * put() check the files, and a tree must stay within its folder.
 */
#include <ftw.h>
#include <glob.h>

#include "fuzz/liar.h"
#include "lib/nfs/mount.h"
#include "test/nfs_client.h"

#define FILE_SIZE 9001
#define MOUNT_MNT 1
#define MOUNT_EXPORT 5

static void tamper(void *bytes, size_t *len)
{
	uint32_t xid;

	/* A reply in another call's name would revoke a key that is in use. */
	memcpy(&xid, bytes, sizeof(xid));
	liar_damage(bytes, len, LINK_MAX_REPLY);
	if (wire.held > 1)
		memcpy(bytes, &xid, sizeof(xid));
}

/* MOUNT goes through libtirpc, whose client is replaced: there is no socket. */

static void put_exports(struct coder *out)
{
	static const char *const exports[] = { "/exp", EXPORT "/", "/other" };

	for (size_t i = 0; i < ARRAY_SIZE(exports); i++) {
		put32(out, true);
		put_text(out, exports[i]);
		put32(out, true);
		put_text(out, "192.0.2.0/24");
		put32(out, false);
	}
	put32(out, false);
}

static void put_root(struct coder *out)
{
	struct nfs_handle root;
	size_t export_len;

	/* This is the fake server's. */
	mount_export(NULL, EXPORT, false, &root, &export_len);
	put32(out, 0);
	put_bytes(out, root.bytes, root.len);
}

static enum clnt_stat call_mount(CLIENT *client, rpcproc_t procedure,
				 xdrproc_t put_call, void *arguments,
				 xdrproc_t get_reply, void *results,
				 struct timeval timeout)
{
	uint32_t words[LINK_MAX_REPLY / 4];
	struct coder coder;
	size_t len;

	coder_open(&coder, words, sizeof(words), XDR_ENCODE);
	REQUIRE(put_call(&coder.xdr, arguments));
	coder_open(&coder, words, sizeof(words), XDR_ENCODE);
	if (client->cl_private)
		put_text(&coder, "192.0.2.1.78.80");
	else if (procedure == MOUNT_EXPORT)
		put_exports(&coder);
	else if (procedure == MOUNT_MNT)
		put_root(&coder);
	len = coder_used(&coder);
	if (len)
		liar_damage(words, &len, sizeof(words));
	coder_open(&coder, words, len, XDR_DECODE);
	return get_reply(&coder.xdr, results) ? RPC_SUCCESS : RPC_CANTDECODERES;
}

static void close_mount(CLIENT *client)
{
	free(client);
}

CLIENT *tcp_connect(const char *host, uint16_t port, rpcprog_t program,
		    rpcvers_t version, struct timeval timeout)
{
	static struct clnt_ops ops = { .cl_call = call_mount,
				       .cl_destroy = close_mount };
	CLIENT *client = allocate(1, sizeof(*client));

	client->cl_ops = &ops;
	client->cl_private = program == RPCBPROG ? client : NULL;
	return client;
}

/* The commands */

static void make_sparse(void)
{
	nfsd_find(REMOTE)->is_sparse = true;
}

static int get_one(void)
{
	if (choose(2)) {
		nfsd_add(EXPORT "/link", NFS_SYMLINK, "./x/../file", 11);
		nfsd_add(EXPORT "/x", NFS_DIRECTORY, "", 0);
		nfs_job.remote = EXPORT "/link";
	}
	nfsd.prepare = choose(2) ? make_sparse : NULL;
	return get(FILE_SIZE);
}

static int put_one(void)
{
	return choose(2) ? put(FILE_SIZE) : put_new(FILE_SIZE);
}

static int list_export(void)
{
	static const char *const names[] = { EXPORT "/file", EXPORT "/..",
					     EXPORT "/caf\xc3\xa9",
					     EXPORT "/a name of some length" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		nfsd_add(names[i], NFS_FILE, "", 0);
	nfs_job.remote = choose(4) ? EXPORT : REMOTE;
	nfs_job.long_list = true;
	return run_nfs(nfs_ls);
}

/* A damaged mode may lock a folder. */
static int unlock(const char *path, const struct stat *status, int type,
		  struct FTW *position)
{
	return type == FTW_D || type == FTW_DNR ? chmod(path, S_IRWXU) : 0;
}

static int remove_one(const char *path, const struct stat *status, int type,
		      struct FTW *position)
{
	return remove(path);
}

static int run_on_tree(int (*command)(struct nfs *, const struct nfs_job *),
		       const char *source)
{

	nfsd_add(EXPORT "/tree", NFS_DIRECTORY, "", 0);
	nfsd_add(EXPORT "/tree/up", NFS_SYMLINK, "..", 2);
	nfsd_add(EXPORT "/tree/uq", NFS_DIRECTORY, "", 0);
	nfsd_add(EXPORT "/tree/uq/...file", NFS_FILE, "text", 4);
	nfs_job.sources = &source;
	nfs_job.source_count = 1;
	nfs_job.is_recursive = true;
	nfs_job.preserves = choose(2);
	return run_nfs(command);
}

static int get_tree(void)
{
	glob_t found;
	int err;

	REQUIRE(!mkdir("top", S_IRWXU));
	nfs_job.local = "top/copy";
	err = run_on_tree(nfs_get_all, EXPORT "/tree");
	if (!glob("top/{*,.?*}", GLOB_BRACE, NULL, &found))
		for (size_t i = 0; i < found.gl_pathc; i++)
			REQUIRE(!strcmp(found.gl_pathv[i], "top/copy") ||
				!strcmp(found.gl_pathv[i], "top/.."));
	globfree(&found);
	while (nftw("top", remove_one, 8, FTW_DEPTH | FTW_PHYS))
		nftw("top", unlock, 8, FTW_PHYS);
	return err;
}

static int remove_tree(void)
{
	/* It prints nothing. */
	nfs_job.json = NULL;
	return run_on_tree(nfs_remove_all, EXPORT "/tree");
}

static int make_folders(void)
{
	nfs_job.makes_parents = true;
	nfs_job.json = NULL;
	return run_on_tree(nfs_make_folders, EXPORT "/tree/up/new/er");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static int (*const commands[])(void) = { get_one,     put_one,
						 list_export, get_tree,
						 remove_tree, make_folders };
	static const unsigned int upset[] = { NFS_READ, NFS_WRITE, NFS_CREATE,
					      NFS_RENAME };
	int (*command)(void);
	int err;

	liar_start(data, size);
	served_versions = 1U << choose(3);
	reset_nfs(input.seed);
	wire.tamper = tamper;
	command = CHOOSE_FROM(commands);
	nfs_job.json = choose(2) ? stdout : NULL;
	nfs_params.map = choose(2) ? NFS_MAP_CHUNKS : NFS_MAP_FMR;
	nfs_job.pace = (struct pace){ 8 * KIB, 1 + choose(2) };
	if (choose(4) == 3)
		script(CHOOSE_FROM(upset), 1, 1, LOSE_REPLY);
	else if (choose(4) == 3)
		script(CHOOSE_FROM(upset), 1, 1, RESTART);
	else if (choose(4) == 3)
		script(CHOOSE_FROM(upset), 1, 1, NFS_JUKEBOX);
	err = command();
	REQUIRE(!err || liar_has_lied(), "%s", reason());
	check_output(err, nfs_job.json);
	return 0;
}
