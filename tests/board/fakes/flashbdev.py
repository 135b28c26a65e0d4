import scenario

bdev = scenario.FlashDevice()
