from tests.support.lora import lorawan_device


def test_a_module_for_another_band_is_named_as_that(tmp_path):
    with lorawan_device(tmp_path, "rak3172") as device:
        device.modem.is_low_band = True
        device.run(2)
    assert "not built for EU868" in device.reporter.problem
