"""These run natively, with `python3 -m unittest`: no WASM and no cluster."""

import unittest

import workload


class WorkloadTest(unittest.TestCase):
    def test_config_overrides_the_file(self) -> None:
        content = b'\xef\xbb\xbfimage = "shop"\r\nreplicas = 2\r\nport = 80\r\n'
        deployment, service = workload.parse(content, {"replicas": 3}).objects("a")
        self.assertEqual(deployment["spec"]["replicas"], 3)
        self.assertEqual(service["spec"]["ports"], [{"port": 80}])

    def test_mistakes_are_named(self) -> None:
        for content, message in [
            (b"", "`image` is missing"),
            (b"image = 1", "`image` must be of type str"),
            (b"colour = 1", "`colour` is none of"),
            (b"\nimage", "line 2|end of document"),
        ]:
            with self.assertRaisesRegex(ValueError, message):
                workload.parse(content, {})
