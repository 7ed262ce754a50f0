"""A Pipes mapper that saves its frames as frame_mapper.py does. Its arguments are job settings."""

import os
import socket

from hadoop_gpu.pipes import codec


def variable(name):
    return os.environ.get(name) or os.environ[name.replace(".", "_")]


def main():
    connection = socket.create_connection(("127.0.0.1", int(variable("mapreduce.pipes.command.port"))))
    decoder, frames = codec.Decoder(), []
    while data := connection.recv(1 << 20):
        decoder.feed(data)
        for event in decoder.events():
            if isinstance(event, codec.AuthRequest):
                with open(variable("hadoop.pipes.shared.secret.location"), "rb") as secret:
                    connection.sendall(codec.auth_response(secret.read(), event))
            elif isinstance(event, codec.JobConf):
                settings = event.settings
            elif isinstance(event, codec.MapItems):
                for key, value in zip(*event, strict=True):
                    frames.append(key + b"\t" + value + b"\n")
            elif isinstance(event, codec.Close):
                with open(f"{settings['test.frames']}/{settings['mapreduce.task.partition']}", "wb") as saved:
                    saved.writelines(frames)
                connection.sendall(
                    codec.register_counter(0, "test", "frames")
                    + codec.increment_counter(0, len(frames))
                    + codec.status("saved")
                    + codec.progress(1)
                    + codec.output(b"key", b"value")
                    + codec.done()
                )
                return


if __name__ == "__main__":
    main()
