/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nfs/mount.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define MOUNT_PROGRAM 100005
#define MOUNT_VERSION 3
#define LONGEST_PATH 1024
#define LONGEST_HANDLE 64
#define MOUNT_ACCES 13
/* While NFS 4 would do as well, a firewall before MOUNT must not cost long. */
#define SECONDS_IF_UNDECIDED 5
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
	/* 0 until it is known. */
	uint16_t port;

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
	bool_t is_whole =
		xdr_uint32_t(xdr, &mount->status) && mount->status <= INT_MAX &&
		(mount->status || xdr_bytes(xdr, &bytes, &len, LONGEST_HANDLE));

	mount->root.len = len;
	return is_whole;
}

static bool_t nothing(XDR *xdr, struct mount *mount)
{
	return TRUE;
}

static bool_t put_wanted_service(XDR *xdr, struct mount *mount)
{
	char network[] = "tcp6", none[] = "";
	struct rpcb wanted = { MOUNT_PROGRAM, MOUNT_VERSION, network, none,
			       none };

	if (!strchr(mount->host, ':'))
		network[strlen("tcp")] = '\0';
	return xdr_rpcb(xdr, &wanted);
}

/* An address that ends with the port's two bytes, or an empty one. */
static bool_t get_port(XDR *xdr, struct mount *mount)
{
	char address[LONGEST_PATH + 1], *text = address, *dot;

	if (!xdr_string(xdr, &text, LONGEST_PATH))
		return FALSE;
	for (int shift = 0; shift <= 8 && (dot = strrchr(address, '.'));
	     shift += 8) {
		mount->port |= (uint16_t)(strtoul(dot + 1, NULL, 10) << shift);
		*dot = '\0';
	}
	return TRUE;
}

/* libtirpc uses write(), and its SIGPIPE would end the application. */
static enum clnt_stat call(struct mount *mount, rpcproc_t procedure,
			   mount_coder put, mount_coder get)
{
	sigset_t broken_pipe, before;
	enum clnt_stat result;

	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
	result = clnt_call(mount->client, procedure, (xdrproc_t)put, mount,
			   (xdrproc_t)get, mount, mount->timeout);
	if (result == RPC_CANTSEND)
		sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return result;
}

static int cannot_ask(const struct mount *mount, enum clnt_stat result)
{
	return set_last_error(EIO, "cannot ask the mount service of %s: %s",
			      mount->host, clnt_sperrno(result));
}

static int ask_rpcbind(struct mount *mount)
{
	enum clnt_stat result;

	mount->client = tcp_connect(mount->host, PMAPPORT, RPCBPROG, RPCBVERS,
				    mount->timeout);
	if (!mount->client)
		return -last_error.number;
	result = call(mount, RPCBPROC_GETADDR, put_wanted_service, get_port);
	clnt_destroy(mount->client);
	if (!result && !mount->port)
		result = RPC_PROGNOTREGISTERED;
	return result ? cannot_ask(mount, result) : 0;
}

static int explain_refusal(const struct mount *mount)
{
	const int number = explain_status(&last_error, (int)mount->status);

	return set_last_error(
		number, "cannot mount %.200s: %s%s", mount->export,
		last_error.text,
		mount->status == MOUNT_ACCES ?
			"; it must be exported to this host, and with \"insecure\" unless you are root" :
			"");
}

static int find_root(struct mount *mount, bool may_be_above)
{
	enum clnt_stat result = call(mount, MOUNT_EXPORT, nothing, get_exports);

	if (result)
		return cannot_ask(mount, result);
	if (!*mount->export && may_be_above && mount->is_above_export)
		return ABOVE_EXPORTS;
	if (!*mount->export)
		return set_last_error(
			ENOENT, "%.150s is in none of the exports of %s%s%s",
			mount->path, mount->host, *mount->offered ? ":" : "",
			mount->offered);
	result = call(mount, MOUNT_MNT, put_export, get_root);
	if (result)
		return cannot_ask(mount, result);
	if (mount->status)
		return explain_refusal(mount);
	/* The handle stays good. This only takes us off the list of clients. */
	call(mount, MOUNT_UMNT, put_export, nothing);
	return 0;
}

int mount_export(const struct client *client, const char *path,
		 bool may_be_above, struct nfs_handle *root, size_t *export_len)
{
	struct mount mount = { .host = client->fabric.host,
			       .path = path,
			       .port = (uint16_t)client->params.mount_port,
			       .timeout.tv_sec =
				       (time_t)client->params.timeout };
	int err;

	if (client->is_undecided)
		mount.timeout.tv_sec = MIN(mount.timeout.tv_sec,
					   SECONDS_IF_UNDECIDED);
	err = mount.port ? 0 : ask_rpcbind(&mount);
	if (err)
		return err;
	mount.client = tcp_connect(mount.host, mount.port, MOUNT_PROGRAM,
				   MOUNT_VERSION, mount.timeout);
	if (!mount.client)
		return -last_error.number;
	mount.client->cl_auth = client->rpc.auth;
	err = find_root(&mount, may_be_above);
	clnt_destroy(mount.client);
	*root = mount.root;
	*export_len = mount.export_len;
	return err;
}
