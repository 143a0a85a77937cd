import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

import sandboxd
from sandboxd import ApprovalEvent, AsyncSession, Change, Chunk, Result, Session

PACKAGE = Path(__file__).resolve().parent.parent
os.environ.setdefault("SANDBOXD_BIN", str(PACKAGE / "../../bin/sandboxd"))


class Place(unittest.IsolatedAsyncioTestCase):
    """A workdir, a secret outside it, and a state directory of the test's own."""

    def setUp(self):
        self.dir = Path(tempfile.mkdtemp(prefix="sandboxd-client-", dir="/var/tmp"))  # the policy grants /tmp
        self.addCleanup(shutil.rmtree, self.dir)
        os.environ["SANDBOXD_STATE_PARENT"] = str(self.dir)
        self.work, self.secret, self.asking = self.dir / "work", self.dir / "outside/secret", self.dir / "ask.yaml"
        self.work.mkdir()
        self.secret.parent.mkdir()
        self.secret.write_text("the secret\n")
        self.asking.write_text("version: 1\non_violation: ask\n")


class Plain(Place):
    def test_a_command_is_confined_and_its_denial_explained(self):
        with Session(workdir=self.work) as session:
            session.run("mkdir sub; cd sub; export WHO=world")
            allowed = session.run("echo $WHO $PWD $EXTRA; cat", stdin="in", env={"EXTRA": "!"})
            self.assertEqual((allowed.stdout, allowed.violations, allowed.explain()), (f"world {self.work}/sub !\nin", [], ""))
            refused = session.run(["cat", str(self.secret)])
            self.assertEqual((refused.stdout, refused.violations[0].target), ("", str(self.secret)))
            self.assertRegex(refused.explain(), r"^sandboxd: blocked read .*secret: .*\nsandboxd: Trying again")
            self.assertEqual(session.run("sleep 60", timeout=0.1).reason, "timeout")

    def test_files_and_output_are_exact_bytes_and_errors_have_types(self):
        with Session(workdir=self.work) as session:
            data = bytes([0, 255, 10, 200])
            session.write_file("a dir/é&?.bin", data)
            self.assertEqual(session.read_file("a dir/é&?.bin"), data)
            self.assertEqual(session.run("cat a*/*").stdout_bytes, data)
            self.assertEqual(b"".join(e.data_bytes for e in session.stream("cat a*/*") if isinstance(e, Chunk)), data)
            self.assertRaises(sandboxd.NotFoundError, session.read_file, "missing")
            with self.assertRaises(sandboxd.DeniedError) as caught:
                session.write_file(self.secret, "")
            self.assertEqual(caught.exception.violation.target, str(self.secret))
            self.assertRaises(TypeError, session.run, "true", timeuot=1)
        self.assertRaises(sandboxd.ServerConnectionError, Session, workdir=self.work, binary="/no/such/program")
        self.assertRaisesRegex(sandboxd.SandboxdError, 'did you mean "strict"', Session, "strcit", workdir=self.work)

    def test_a_terminal_in_the_background_takes_input(self):
        with Session(workdir=self.work) as session:
            command = session.start("read name; stty size; echo hello $name; cat", tty=True)
            command.resize(30, 100)
            command.write("you\n")
            command.close_input()
            self.assertIn("30 100\r\nhello you", "".join(part.data for part in command.follow()))
            self.assertEqual(command.wait().exit_code, 0)

    def test_a_change_is_shown_and_undone(self):
        file = self.work / "a.txt"
        file.write_text("one\n")
        with Session(workdir=self.work) as session:
            run_id = session.run("echo two >a.txt").run_id
            self.assertEqual(session.changes(run_id), [Change(str(file), "modified")])
            self.assertIn(b"-one\n+two", session.diff(run_id))
            undone = session.undo(run_id)
            self.assertEqual(file.read_text(), "one\n")
            file.write_text("mine, and longer\n")
            with self.assertRaises(sandboxd.ConflictError) as caught:
                session.undo(undone.run_id)
            self.assertEqual(list(caught.exception.conflicts), [str(file)])

    def test_a_question_is_answered_from_the_stream(self):
        with Session(self.asking, workdir=self.work) as session:
            answers = [session.approve, lambda asked: session.deny(asked, "Enough.")]
            events = []
            for event in session.stream(f"cat {self.secret}; cat {self.secret}"):
                if isinstance(event, ApprovalEvent) and event.outcome == "pending":
                    answers.pop(0)(event.id)
                events.append(event)
            self.assertEqual([e.data for e in events if isinstance(e, Chunk) and e.type == "stdout"], ["the secret\n"])
            self.assertIn("Enough.", events[-1].explain())

    def test_a_named_server_is_used_and_left_running(self):
        socket = self.dir / "api.sock"
        argv = [os.environ["SANDBOXD_BIN"], "serve", "--socket", socket, "--policy", "strict", "--root", self.work]
        with subprocess.Popen(argv, stderr=subprocess.PIPE) as server:
            try:
                next(line for line in server.stderr if b"listening on" in line)
                for word in ("one", "two"):
                    with Session(socket=socket) as session:
                        self.assertEqual(session.run(["echo", word]).stdout, f"{word}\n")
                        self.assertRaisesRegex(sandboxd.SandboxdError, "environment.pass", session.run, "true", env={"A": "b"})
            finally:
                server.terminate()

    def test_the_wheel_works_outside_the_checkout_and_its_server_dies_with_it(self):
        shutil.copytree(PACKAGE, self.dir / "source")
        pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "wheel", "--no-index", "--no-build-isolation", "./source"], cwd=self.dir, check=True)
        wheel = next(self.dir.glob("*.whl"))
        subprocess.run(
            [*pip, "install", "--no-index", "--root-user-action=ignore", "--target", self.dir / "site", wheel], check=True
        )
        script = "import sandboxd; print(sandboxd.Session().run('cat ../outside/secret').violations[0].operation)"
        env = {**os.environ, "PYTHONPATH": str(self.dir / "site"), "TMPDIR": str(self.dir)}
        self.assertEqual(subprocess.check_output([sys.executable, "-c", script], cwd=self.work, env=env), b"read\n")
        self.assertTrue((self.dir / "site/sandboxd/py.typed").exists())
        while list(self.dir.glob("*.sock")):
            time.sleep(0.02)


class Asyncio(Place):
    async def test_cancelling_kills_the_command(self):
        async with AsyncSession.open(workdir=self.work) as session:
            running = asyncio.create_task(session.run("echo $$ >pid.new; mv pid.new pid; exec sleep 600"))
            while not (self.work / "pid").exists():
                await asyncio.sleep(0.02)
            running.cancel()
            with self.assertRaises(asyncio.CancelledError):
                await running
            gone = await session.run("while kill -0 $(cat pid); do sleep 0.02; done", timeout=30)
            self.assertEqual(gone.reason, "exited")

    async def test_streams_and_background_commands(self):
        async with AsyncSession.open(workdir=self.work) as session:
            events = [event async for event in session.stream("echo up")]
            self.assertEqual(([type(event) for event in events], events[0].data), ([Chunk, Result], "up\n"))
            sleeper = await session.start(["sleep", "600"])
            waits = asyncio.gather(*(sleeper.wait() for _ in range(50)))
            await sleeper.kill()
            self.assertEqual({result.reason for result in await waits}, {"signaled"})

    async def test_a_plan_is_approved(self):
        async with AsyncSession.open(self.asking, workdir=self.work) as session:
            proposed = asyncio.create_task(session.propose("Read it", read=[str(self.secret)]))
            while not (waiting := await session.approvals()):
                await asyncio.sleep(0.02)
            await session.approve(waiting[0].id)
            self.assertTrue((await proposed).approved)
            self.assertEqual(await session.read_file(self.secret), b"the secret\n")
