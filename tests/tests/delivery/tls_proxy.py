"""A proxy that answers each CONNECT itself, with TLS, and passes one GET on to the forge."""

import socket
import ssl

tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("server.pem", "server.key")
listener = socket.create_server(("127.0.0.1", 3128))
print("up")
while True:
    client, _ = listener.accept()
    assert client.recv(65536).startswith(b"CONNECT forge.test:443 ")
    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    try:
        secure = tls.wrap_socket(client, server_side=True)
    except OSError:
        continue
    with secure, socket.create_connection(("127.0.0.1", 3000)) as forge:
        forge.sendall(secure.recv(65536))
        secure.sendall(forge.makefile("rb").read())
