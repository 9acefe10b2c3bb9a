"""All that only the files of earlier releases need. The rest of the package knows the current formats alone."""
