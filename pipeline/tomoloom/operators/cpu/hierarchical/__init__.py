"""FDK's last step in less time than views times voxels. `hierarchy` explains the method."""
