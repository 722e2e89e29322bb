#include "daemon/network/exporter.h"

#include "daemon/metrics.h"
#include "daemon/server.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The oldest gives way to a newcomer, so one that stalls needs no timer. */
#define MAX_SCRAPES 16
#define MAX_REQUEST_BYTES (8 * KIB)

struct scrape {
    struct list link;
    struct server *server;
    uv_pipe_t stream; /* which serves for any kind of socket */
    uv_write_t write;
    char *response;
    size_t size;
    char request[MAX_REQUEST_BYTES + 1];
};

static void on_closed(uv_handle_t *stream)
{
    struct scrape *scrape = stream->data;

    free(scrape->response);
    free(scrape);
}

static void end_scrape(struct scrape *scrape)
{
    list_remove(&scrape->link);
    if (!uv_is_closing((uv_handle_t *)&scrape->stream))
        uv_close((uv_handle_t *)&scrape->stream, on_closed);
}

static void on_written(uv_write_t *write, int status)
{
    (void)status;
    end_scrape(write->handle->data);
}

static void respond(struct scrape *scrape, const char *status, const char *body)
{
    bool wants_body = strncmp(scrape->request, "HEAD ", 5) != 0;
    int size = asprintf(&scrape->response,
                        "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                        "Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n%s",
                        status, strlen(body), wants_body ? body : "");
    uv_stream_t *stream = (uv_stream_t *)&scrape->stream;

    uv_read_stop(stream);
    if (size < 0)
        scrape->response = NULL;
    if (size < 0 ||
        uv_write(&scrape->write, stream, &(uv_buf_t){scrape->response, size}, 1, on_written) < 0)
        end_scrape(scrape);
}

static void answer(struct scrape *scrape)
{
    const char *method = scrape->request;
    size_t length = strcspn(method, " ");
    const char *path = method + length + (method[length] == ' ');
    char *metrics = NULL;

    if (!text_equals(method, length, "GET") && !text_equals(method, length, "HEAD"))
        respond(scrape, "405 Method Not Allowed", "Use GET /metrics\n");
    else if (!text_equals(path, strcspn(path, " ?"), "/metrics"))
        respond(scrape, "404 Not Found", "Use GET /metrics\n");
    else if (!(metrics = metrics_text(scrape->server, NULL)))
        respond(scrape, "503 Service Unavailable", "Out of memory\n");
    else
        respond(scrape, "200 OK", metrics);
    free(metrics);
}

static void offer_room(uv_handle_t *stream, size_t suggested, uv_buf_t *room)
{
    struct scrape *scrape = stream->data;

    (void)suggested;
    *room = (uv_buf_t){scrape->request + scrape->size, MAX_REQUEST_BYTES - scrape->size};
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room)
{
    struct scrape *scrape = stream->data;

    (void)room;
    if (size < 0) {
        end_scrape(scrape);
        return;
    }
    scrape->size += size;
    if (strstr(scrape->request, "\r\n\r\n") || strstr(scrape->request, "\n\n"))
        answer(scrape);
    else if (scrape->size == MAX_REQUEST_BYTES)
        respond(scrape, "431 Request Header Fields Too Large", "The request is too long\n");
}

void exporter_accept(struct server *server, int socket, const struct sockaddr *peer)
{
    struct list *scrapes = &server->network.scrapes;
    struct scrape *scrape = calloc(1, sizeof *scrape);
    size_t count = 0;

    (void)peer;
    if (!scrape) {
        close(socket);
        return;
    }
    list_for_each (other, scrapes, struct scrape, link)
        count++;
    if (count == MAX_SCRAPES)
        end_scrape(list_first(scrapes, struct scrape, link));

    scrape->server = server;
    list_append(scrapes, &scrape->link);
    uv_pipe_init(&server->loop, &scrape->stream, false);
    scrape->stream.data = scrape;
    if (uv_pipe_open(&scrape->stream, socket) < 0)
        close(socket);
    if (uv_read_start((uv_stream_t *)&scrape->stream, offer_room, on_read) < 0)
        end_scrape(scrape);
}

void exporter_close(struct server *server)
{
    list_for_each (scrape, &server->network.scrapes, struct scrape, link)
        end_scrape(scrape);
}
