/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/mount.h"

#include <netdb.h>
#include <stdio.h>

#define MOUNT_PROGRAM 100005
#define MOUNT_VERSION 3
#define LONGEST_PATH 1024
/* A list with no end would otherwise be read for ever. */
#define MAX_LIST_BYTES (64 * MIB)

enum {
	MOUNT_MNT = 1,
	MOUNT_UMNT = 3,
	MOUNT_EXPORT = 5,
};

struct mount {
	const char *host, *path;
	CLIENT *client;
	struct timeval timeout;

	/* The best export so far, as the server spells it; empty if none. */
	char export[LONGEST_PATH + 1];
	size_t export_len;
	bool is_above_export;
	/* The first few, for a message. */
	char offered[256];

	uint32_t status;
	struct nfs_handle root;
};

typedef bool_t (*mount_coder)(XDR *xdr, struct mount *mount);

/* Slashes that end @folder do not count, and are left out of *@len. */
static bool holds(const char *folder, const char *path, size_t *len)
{
	for (*len = strlen(folder); *len && folder[*len - 1] == '/';)
		--*len;
	return *folder == '/' && !strncmp(folder, path, *len) &&
	       (!path[*len] || path[*len] == '/');
}

static void consider(struct mount *mount, const char *export)
{
	size_t len = strlen(export), used = strlen(mount->offered);

	if (used + len + 2 < sizeof(mount->offered)) {
		mount->offered[used] = ' ';
		memcpy(mount->offered + used + 1, export, len + 1);
	}
	mount->is_above_export |= holds(mount->path, export, &len);
	if (!holds(export, mount->path, &len) ||
	    (*mount->export && len <= mount->export_len))
		return;
	snprintf(mount->export, sizeof(mount->export), "%s", export);
	mount->export_len = len;
}

/* Takes a list's next name, or says in *@more that the list has ended. */
static bool_t get_item(XDR *xdr, char *name, bool_t *more, size_t *total)
{
	if (!xdr_bool(xdr, more) || !*more)
		return !*more;
	return xdr_string(xdr, &name, LONGEST_PATH) &&
	       (*total += strlen(name) + 8) < MAX_LIST_BYTES;
}

static bool_t get_exports(XDR *xdr, struct mount *mount)
{
	char name[LONGEST_PATH + 1];
	size_t total = 0;

	for (;;) {
		bool_t more = TRUE;

		if (!get_item(xdr, name, &more, &total))
			return FALSE;
		if (!more)
			return TRUE;
		consider(mount, name);
		/* Whom it is exported to. */
		while (more)
			if (!get_item(xdr, name, &more, &total))
				return FALSE;
	}
}

static bool_t put_export(XDR *xdr, struct mount *mount)
{
	char *export = mount->export;

	return xdr_string(xdr, &export, LONGEST_PATH);
}

static bool_t get_root(XDR *xdr, struct mount *mount)
{
	char *bytes = mount->root.bytes;
	u_int len = 0;
	bool_t is_whole = xdr_uint32_t(xdr, &mount->status) &&
			  mount->status <= INT_MAX &&
			  (mount->status ||
			   xdr_bytes(xdr, &bytes, &len, NFS_HANDLE_SIZE));

	mount->root.len = len;
	return is_whole;
}

static bool_t nothing(XDR *xdr, struct mount *mount)
{
	return TRUE;
}

static enum clnt_stat call(struct mount *mount, rpcproc_t procedure,
			   mount_coder put, mount_coder get)
{
	return clnt_call(mount->client, procedure, (xdrproc_t)put, mount,
			 (xdrproc_t)get, mount, mount->timeout);
}

static int cannot_ask(const struct mount *mount, enum clnt_stat result)
{
	return fail("cannot ask the mount service of %s: %s", mount->host,
		    clnt_sperrno(result));
}

static int find_root(struct mount *mount, bool may_be_above)
{
	enum clnt_stat result = call(mount, MOUNT_EXPORT, nothing, get_exports);

	if (result)
		return cannot_ask(mount, result);
	if (!*mount->export && may_be_above && mount->is_above_export)
		return ABOVE_EXPORTS;
	if (!*mount->export)
		return fail("%s is in none of the exports of %s%s%s",
			    mount->path, mount->host,
			    *mount->offered ? ":" : "", mount->offered);
	result = call(mount, MOUNT_MNT, put_export, get_root);
	if (result)
		return cannot_ask(mount, result);
	if (mount->status == NFS_ACCES)
		return fail(
			"cannot mount %s: %s; it must be exported to this host, and with \"insecure\" unless you are root",
			mount->export, strerror(EACCES));
	/* The handle stays good. This only takes us off the list of clients. */
	if (!mount->status)
		call(mount, MOUNT_UMNT, put_export, nothing);
	return nfs_check((int)mount->status, "mount", mount->export);
}

static CLIENT *connect_to_port(const char *host, uint16_t port)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct netconfig *transport;
	struct addrinfo *found;
	struct netbuf address;
	char service[8];
	CLIENT *client;

	snprintf(service, sizeof(service), "%hu", port);
	if (getaddrinfo(host, service, &hints, &found)) {
		rpc_createerr.cf_stat = RPC_UNKNOWNHOST;
		return NULL;
	}
	address = (struct netbuf){ found->ai_addrlen, found->ai_addrlen,
				   found->ai_addr };
	transport = getnetconfigent(found->ai_family == AF_INET ? "tcp" :
								  "tcp6");
	client = clnt_tli_create(RPC_ANYFD, transport, &address, MOUNT_PROGRAM,
				 MOUNT_VERSION, 0, 0);
	freenetconfigent(transport);
	freeaddrinfo(found);
	return client;
}

int mount_export(const struct nfs *nfs, const char *path, bool may_be_above,
		 struct nfs_handle *root, size_t *export_len)
{
	const char *host = nfs->rpc.fabric->host;
	struct mount mount = { .host = host,
			       .path = path,
			       .timeout = {
				       .tv_sec = (time_t)nfs->rpc.timeout } };
	int err;

	mount.client = nfs->params.mount_port ?
			       connect_to_port(host, nfs->params.mount_port) :
			       clnt_create_timed(host, MOUNT_PROGRAM,
						 MOUNT_VERSION, "tcp",
						 &mount.timeout);
	if (!mount.client)
		return fail("cannot reach the mount service of %s",
			    clnt_spcreateerror(host));
	mount.client->cl_auth = nfs->rpc.auth;
	err = find_root(&mount, may_be_above);
	clnt_destroy(mount.client);
	*root = mount.root;
	*export_len = mount.export_len;
	return err;
}
